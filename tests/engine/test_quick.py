"""`--quick`: what it skims, how it says so, and what later runs make of it."""

import json
import shutil

import cv2
import numpy as np
import pytest

import bgs
from bgs.analysis.coverage import skim_cause
from bgs.engine.graphs.skimming import LONGEST, Selection
from bgs.methods.base import WindowMethod
from bgs.methods.hindsight.method import Hindsight
from bgs.results import pictures
from bgs.time import SECOND
from bgs.web import summary
from tests.archives import (
    FPS,
    assert_same_results,
    contents,
    masks,
    record,
    scene,
    shards,
    states,
    upload,
    write_sequence,
)
from tests.clips import write_video
from tests.review.pages import START, Api

# In three files and three windows. One visit crosses from one of each to the next; one is between keyframes.
VISITS = [(5, 9), (18.6, 23), (32.4, 33.8), (47, 51)]
MISSED = "anything shorter than 2 s may be missed"


@pytest.fixture(scope="module")
def job(client):
    def job(source, out, **options):
        return bgs.run(source, out, hold_s=20, timezone="UTC", client=client, progress=False, **options)

    return job


@pytest.fixture(scope="module")
def made(tmp_path_factory, job):
    folder = tmp_path_factory.mktemp("quick")
    record(folder / "archive", "gate", "2024-05-01T08:00", scene(60, VISITS), file_s=20)
    job(folder / "archive", folder / "quick", quick=True)
    job(folder / "archive", folder / "full")
    return folder


@pytest.fixture
def copy(made, tmp_path):
    """The archive's files, which the test may change, beside a copy of it and of each result."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return sorted((tmp_path / "archive").rglob("*.mp4"))


def seconds(results, state):
    return sum(length for found, length in states(results) if found == state)


def times(results):
    return [(row["start"] or row["elapsed_s"], row["duration_s"]) for row in results.event_rows()]


@pytest.mark.parametrize("seed", range(20))
def test_each_frame_is_given_once_or_lies_between_keyframes_that_showed_nothing(seed):
    random = np.random.default_rng(seed)
    moments = np.cumsum(random.choice([SECOND // 5, 9 * SECOND], 400, p=[0.99, 0.01]))
    keys, shows = random.random(400) < random.uniform(0.02, 0.4), np.repeat(random.random(40) < 0.15, 10)
    own, required = range(50, 350), np.repeat(random.random(10) < 0.1, 30)
    selection, given = Selection(moments, keys, own, required), []
    probes = selection.probes()
    for frame in filter(shows.__getitem__, probes):
        selection.notice(frame)
    for _, wanted in selection.runs():
        for frame in wanted:
            given.append(frame)
            if shows[frame]:
                selection.notice(frame)
    runs, longest = selection.skimmed()
    skimmed = [frame for run in runs for frame in run]
    assert sorted(given + skimmed) == list(own)
    assert not required[np.array(skimmed, int) - own.start].any()
    for frame in skimmed:
        following = frame + 1 + int(keys[frame + 1 :].argmax())
        assert following in probes and not shows[following] and not (keys[frame] and shows[frame])
        assert moments[following] - moments[frame] <= longest <= LONGEST
        assert not (shows[frame + 1] and frame + 1 in given)


def test_the_worst_cause_sorts_last():
    causes = [skim_cause(round(length * SECOND)) for length in (0.04, 1, 2.002, 2.04, 5.005)]
    assert [cause.split()[3] for cause in sorted(causes)] == ["0.1", "1", "2", "2.1", "5"]


def test_lasting_events_are_those_of_a_full_run(made):
    quick, full = bgs.open(made / "quick"), bgs.open(made / "full")
    assert len(full.event_rows()) == 4
    assert quick.event_rows() == [row for row in full.event_rows() if row["duration_s"] > 2]


def test_skimmed_frames_have_no_mask_and_the_others_that_of_a_full_run(made):
    quick, full = masks(made / "quick"), masks(made / "full")
    lengths = states(bgs.open(made / "quick"))
    skimmed = np.repeat([state == "skimmed" for state, _ in lengths], [round(s * FPS) for _, s in lengths])
    assert {state for state, _ in lengths} == {"analysed", "skimmed"}
    assert skimmed[32 * FPS : 34 * FPS].all()
    assert (quick[skimmed] == 255).all()
    assert np.array_equal(quick[~skimmed], full[~skimmed])
    assert bgs.verify(made / "quick") == []


def test_all_that_reports_on_it_says_so(made, cli, tmp_path):
    out, results = made / "quick", bgs.open(made / "quick")
    skimmed = seconds(results, "skimmed")
    assert MISSED in cli("status", out)[1]
    assert f"{skimmed:.1f} s" in cli("status", out)[1]
    assert pictures.background(results.camera()).hidden == 0
    assert f"not searched: {skimmed:.1f} s skimmed ({MISSED};" in cli("events", out)[2]
    assert results.count(line="40,64 40,0")["not_searched_s"].tolist() == [pytest.approx(skimmed)]
    assert MISSED in summary.document(results)
    export = bgs.export(out, tmp_path, "cdnet")
    assert len(list(tmp_path.glob("*.png"))) == round((60 - skimmed) * FPS)
    assert "skimmed" in " ".join(export.remarks)
    with bgs.report(out) as server:
        api = Api(server.url)
        frame = api("frames", camera="gate", time=START + 33 * SECOND)["frames"][-1]
        assert (frame["analysed"], frame["mask"], frame["skimmed"]) == (False, None, MISSED)
        assert api("unreadable")["total"] == 0


def test_a_full_run_fills_it_in_even_in_parts(made, copy, job, tmp_path):
    archive, out = tmp_path / "archive", tmp_path / "quick"
    assert seconds(job(archive, out, start="2024-05-01T08:00:30", end="2024-05-01T08:00:35"), "skimmed") > 0
    assert len(job(archive, out, quick=True).event_rows()) == 4
    assert job(archive, out).event_rows() == bgs.open(made / "full").event_rows()
    assert_same_results(out, made / "full")
    assert shards(out).keys() == shards(made / "full").keys()


def test_it_changes_nothing_that_is_done(made, job):
    before = contents(made)
    for name in ("quick", "full"):
        job(made / "archive", made / name, quick=True)
    assert contents(made) == before


def test_new_footage_does_not_turn_analysed_time_into_skimmed(copy, job, tmp_path):
    record(tmp_path / "archive", "gate", "2024-05-01T08:01", scene(20))
    results = job(tmp_path / "archive", tmp_path / "full", quick=True)
    assert states(results) == [("analysed", 60), ("skimmed", 18), ("analysed", 2)]
    assert len(results.event_rows()) == 4


def test_what_was_skimmed_outlives_its_footage_and_is_filled_in_if_that_returns(made, client, tmp_path):
    def job(**options):
        return bgs.run(tmp_path / "in", tmp_path / "out", client=client, progress=False, **options)

    shutil.copytree(made / "archive", tmp_path / "in")
    files = sorted((tmp_path / "in").rglob("*.mp4"))

    def events(results):
        return [(row["id"], row["start"], row["end"]) for row in results.event_rows()]

    found = events(job(quick=True, timezone="UTC"))  # in one window
    files[1].rename(tmp_path / "away.mp4")
    assert events(job()) == found
    assert [state for state, _ in states(job())] == ["analysed", "skimmed", "analysed"]
    before = contents(tmp_path / "out")
    job()
    assert contents(tmp_path / "out") == before
    (tmp_path / "away.mp4").rename(files[1])
    assert (states(results := job()), len(results.event_rows())) == ([("analysed", 60)], 4)


def test_forgetting_part_of_a_segment_leaves_the_rest_skimmed(made, copy, tmp_path):
    bgs.forget(tmp_path / "quick", end="2024-05-01T08:00:30")
    since = {"start": "2024-05-01T08:00:30"}
    assert states(bgs.open(tmp_path / "quick"), **since) == states(bgs.open(made / "quick"), **since)


def test_from_s3_to_s3(made, job, s3):
    results = job(upload(made / "archive", f"{s3}/in"), f"{s3}/out", quick=True)
    assert_same_results(results.root.url, made / "quick")


def test_any_window_method_can_skim(made, job, tmp_path, monkeypatch):
    monkeypatch.setattr(Hindsight, "skim", WindowMethod.skim)
    results = job(made / "archive", tmp_path, quick=True)
    assert results.event_rows() == bgs.open(made / "quick").event_rows()


def test_only_the_five_seconds_before_a_keyframe_are_ever_skimmed(run, tmp_path):
    video = write_video(tmp_path / "a.mp4", scene(14), FPS, g=12 * FPS, sc_threshold=0)
    assert states(run(video, tmp_path / "twelve", method="hindsight", quick=True)) == [("analysed", 14)]
    video = write_video(tmp_path / "b.mp4", scene(14, [(1, 3)]), FPS, g=10 * FPS, sc_threshold=0)
    results = run(video, tmp_path / "out", method="hindsight", quick=True)
    assert states(results) == [("analysed", 5), ("skimmed", 5), ("analysed", 4)]
    assert times(results) == [(1, 2)]


def test_blind_ignored_and_thinned_footage(run, tmp_path):
    frames = scene(30, [(3, 9)])
    frames[16 * FPS : 22 * FPS] = 0
    video = write_video(tmp_path / "a.mp4", frames, FPS, g=10, sc_threshold=0)
    options = {"method": "hindsight", "ignore": ["0,0 80,0 80,44 0,44"], "fps": 2.5}
    found = states(run(video, tmp_path / "out", quick=True, **options))
    assert found[:3] == [("skimmed", 14), ("analysed", 2), ("blind", 6)]


def test_pictures_that_are_labelled_at_half_size(run, tmp_path):
    frames = [cv2.resize(frame, (1024, 576)) for frame in scene(12, [(3.4, 6)], fps=3)]
    video = write_video(tmp_path / "a.mp4", frames, 3, g=3, sc_threshold=0, preset="ultrafast")
    results = run(video, tmp_path / "out", method="hindsight", quick=True, ignore="0,500 200,500 200,576")
    assert (states(results)[0], times(results)) == (("skimmed", 2), [(3.333, 2.667)])


def test_movements_in_one_place_are_one_stay_through_skimmed_time(run, tmp_path):
    frames = scene(60)
    for start in (9, 21, 33):
        frames[start * FPS : (start + 3) * FPS, 24:40, 30:42] = (250, 230, 60)
        frames[(start + 1) * FPS : (start + 3) * FPS, 24:40, 42:48] = (250, 230, 60)
    video = write_video(tmp_path / "a.mp4", frames, FPS, g=5, sc_threshold=0)
    results = run(video, tmp_path / "out", method="hindsight", quick=True)
    assert ([state for state, _ in states(results)].count("skimmed"), times(results)) == (4, [(9, 27)])


def test_images_are_all_analysed(run, tmp_path):
    folder = write_sequence(tmp_path / "in", scene(4))
    assert states(run(folder, tmp_path / "out", method="hindsight", quick=True)) == [("analysed", 0.8)]


def test_a_method_that_needs_every_frame_is_refused(made, cli, tmp_path):
    (tmp_path / "job.toml").write_text(f"source = '{made}/archive'\nout = 'out'\nquick = true")
    status, _, errors = cli("run", tmp_path / "job.toml", "--method", "zivkovic")
    assert (status, len(errors.splitlines()), "zivkovic needs every frame" in errors) == (2, 1, True)
    assert not (tmp_path / "out").exists()
    assert cli("run", tmp_path / "job.toml", "--method", "zivkovic", "--no-quick", "--dry-run")[0] == 0


def test_a_dry_run_gives_both_estimates(made, job, cli, tmp_path):
    fresh, skimmed = (job(made / "archive", out, dry_run=True) for out in (tmp_path / "out", made / "quick"))
    assert skimmed.seconds == fresh.seconds
    assert skimmed.quick_seconds == 0
    printed = cli("run", made / "archive", tmp_path / "out", "--dry-run", "--format", "json")
    assert "with --quick, estimated time" in printed[2]
    assert json.loads(printed[1])[0]["quick_core_seconds"] is not None
