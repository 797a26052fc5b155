"""A job with one camera for each kind of method, on separate processes and a real S3 server, under faults."""

import random
import shutil
import uuid

import pytest

import bgs
from bgs.location import Location
from bgs.store.models import StoredModel
from tests.archives import assert_same_results, record, scene, shards
from tests.processes import DaskProcesses, SeaweedFS, bgs_command, wait_for

JOB = """
source = "{source}"
out = "{out}"
[cameras.online]
method = "zivkovic"
[cameras.batch]
method = "pcp"
fps = 1
set = {{ window = 50 }}
[cameras.window]
set = {{ hold_s = 40 }}
"""
SEGMENTS = 22


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    root = tmp_path_factory.mktemp("footage")
    frames = scene(360, [(start, start + 6) for start in range(20, 350, 50)], shape=(120, 160))
    for camera in ("online", "window", "batch"):
        record(root, camera, "2024-05-01T10:00:00", frames, file_s=120)
    return root


def write_job(folder, source, out):
    (folder / "job.toml").write_text(JOB.format(source=source, out=out))
    return folder / "job.toml"


@pytest.fixture(scope="module")
def undisturbed(footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return bgs.run(write_job(folder, footage, folder / "out"), progress=False).root.url


@pytest.fixture(scope="module")
def server(footage, tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    server = SeaweedFS(tmp_path_factory.mktemp("weed"))
    try:
        server.fs.mkdir("bucket")
        server.fs.put(str(footage), "bucket/footage", recursive=True)
        yield server
    finally:
        server.process.destroy()


@pytest.fixture(scope="module")
def clusters(server, tmp_path_factory):
    """The last of these is running; a test that breaks it adds another."""
    started = [DaskProcesses(tmp_path_factory.mktemp("dask"), server.environment)]
    yield started
    for cluster in started:
        cluster.destroy()


class Job:
    def __init__(self, folder, server, clusters, undisturbed):
        self.folder, self.server, self.clusters, self.undisturbed = folder, server, clusters, undisturbed
        self.prefix = f"bucket/{uuid.uuid4().hex}"
        self.out = f"s3://{self.prefix}"
        self.file = write_job(folder, "s3://bucket/footage", self.out)
        clusters[-1].await_workers()

    def bgs(self, *arguments, **environment):
        return bgs_command(self.folder, *arguments, environment=self.server.environment | environment)

    def start(self, verb="run", **environment):
        return self.bgs(verb, self.file, "--scheduler", self.clusters[-1].address, **environment)

    def finished(self):
        """When each complete segment's record was written."""
        found = self.server.fs.find(f"{self.prefix}/index", detail=True)
        return {
            n: about["LastModified"]
            for n, about in found.items()
            if "/segments/" in n and n.endswith(".json")
        }

    def reach(self, segments):
        return wait_for(lambda: len(done := self.finished()) >= segments and done, f"{segments} segments")

    def assert_completes(self, process):
        status, log = process.outcome()
        assert status == 0, log
        self.server.fs.get(self.prefix, str(self.folder / "copy"), recursive=True)
        assert_same_results(self.folder / "copy", self.undisturbed)


@pytest.fixture
def job(tmp_path, server, clusters, undisturbed):
    return Job(tmp_path, server, clusters, undisturbed)


def assert_clear_error(process, words):
    status, log = process.outcome()
    assert status == 1, log
    assert words in log.splitlines()[-1]
    assert "Traceback" not in log


def test_job_outlasts_workers_killed_at_random(job, clusters):
    process, cluster, chance = job.start(), clusters[-1], random.Random(0)
    for segments in (2, 7, 12):
        job.reach(segments)
        cluster.workers.pop(chance.randrange(2)).destroy()
        cluster.add_worker()
    job.assert_completes(process)


def test_job_outlasts_30_seconds_without_s3(job, server):
    process = job.start()
    assert len(job.reach(3)) < SEGMENTS
    server.restart_after(30)
    job.assert_completes(process)


def test_killed_client_resumes_and_a_damaged_chunk_is_redone(job, server):
    process = job.start()
    done = job.reach(4)
    process.destroy()
    assert "interrupted" in job.bgs("status", job.out).outcome()[1]
    assert job.start().outcome()[0] == 0
    assert done.items() <= job.finished().items(), "finished work is not redone"

    deleted, flipped, *_ = (name for name in server.fs.find(job.prefix) if name.endswith("mask/c/0/0/0"))
    server.fs.rm_file(deleted)
    data = bytearray(server.fs.cat_file(flipped))
    data[len(data) // 3] ^= 1
    server.fs.pipe_file(flipped, bytes(data))
    assert_clear_error(
        job.bgs("export", job.out, "masks", "--format", "cdnet", "--camera", "batch"), "--verify"
    )
    assert "2 damaged" in job.bgs("status", job.out, "--verify").outcome()[1]
    job.assert_completes(job.start())


def test_wrong_keys_are_a_clear_error(job):
    assert_clear_error(job.start(AWS_SECRET_ACCESS_KEY="wrong"), "check the keys")
    assert not job.server.fs.exists(job.prefix)


def test_submitted_job_can_be_cancelled_and_resumed(job):
    assert job.start("submit").outcome()[0] == 0
    assert_clear_error(job.start(), "in use by another job")
    assert job.bgs("cancel", job.out).outcome()[0] == 0
    assert job.start("submit").outcome()[0] == 0
    job.assert_completes(job.bgs("status", job.out, "--follow"))


def test_kde_trains_from_tiles_on_separate_workers(job, clusters, footage, tmp_path):
    where = ("--camera", "online", "--scheduler", clusters[-1].address)
    assert job.bgs("ingest", footage, "tiles", "--fps", 1, *where).outcome()[0] == 0
    assert job.bgs("train", "tiles", "apart", "--method", "kde", *where).outcome()[0] == 0
    bgs.train(footage, tmp_path / "together", method="kde", camera="online", fps=1, progress=False)
    apart, together = (
        StoredModel.find(Location.parse(tmp_path / name), "online") for name in ("apart", "together")
    )
    assert apart.about["digest"] == together.about["digest"]


def test_killed_scheduler_is_a_clear_error(job, clusters, server, tmp_path):
    process = job.start()
    job.reach(3)
    clusters[-1].destroy()
    assert_clear_error(process, "scheduler")
    clusters.append(DaskProcesses(tmp_path, server.environment))
    job.assert_completes(job.start())


def test_killed_embedded_job_resumes_with_other_workers(footage, undisturbed, tmp_path):
    file = write_job(tmp_path, footage, tmp_path / "out")
    process = bgs_command(tmp_path, "run", file, "--workers", 2, "--tile-rows", 40)
    wait_for(lambda: list(tmp_path.glob("out/work/checkpoints/*/*/*/bands.json")), "a checkpoint")
    process.destroy()
    complete = {path.stem for path in tmp_path.glob("out/index/*/*/segments/*.json")}
    before = {item for item in shards(tmp_path / "out").items() if item[0] in complete}
    bgs.run(file, workers=1, progress=False)
    assert_same_results(tmp_path / "out", undisturbed)
    assert 0 < len(before) < len(shards(undisturbed))
    assert before <= shards(tmp_path / "out").items()


@pytest.mark.parametrize(
    ("package", "environment", "message"),
    [
        ("raise ImportError('No module named bgs')", {}, "cannot import bgs"),
        ("__version__ = '0.0.1'", {}, "has bgs 0.0.1"),
        (None, {"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://bucket/footage"),
    ],
    ids=["missing", "other-version", "blind"],
)
def test_unfit_worker_is_named_before_work_starts(package, environment, message, job, clusters, tmp_path):
    if package:
        (tmp_path / "bgs.py").write_text(package)
        environment = {"PYTHONPATH": str(tmp_path)}
    clusters[-1].add_worker(environment)
    try:
        clusters[-1].await_workers()
        job.folder = tmp_path / "elsewhere"
        job.folder.mkdir()
        assert_clear_error(job.start(), message)
    finally:
        clusters[-1].workers.pop().destroy()
    assert not job.finished()
