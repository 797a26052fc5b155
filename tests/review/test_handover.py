"""The reel and the evidence package."""

import csv
import hashlib
import html
import os
import shutil
import subprocess
from fractions import Fraction
from heapq import merge

import av
import numpy as np
import pytest

import bgs
from bgs.exports import movie
from bgs.location import Location
from tests.archives import FPS, record, scene, write_sequence
from tests.clips import write_video
from tests.review.test_export import decoded, index

ODD = '=<b>Süd & "1"\\;#'
RATE = 16_000
BEEPS = (9, 11)  # seconds from the start of `gate`


def with_beeps(video, path, beeps, codec, shift=0):
    """The video with a sound track that is silent but for 0.2 s from each of these times."""
    with av.open(str(video)) as source, av.open(str(path), "w") as output:
        pictures = output.add_stream_from_template(source.streams.video[0])
        sound = output.add_stream(codec, RATE, layout="mono")
        times = np.arange(source.duration * RATE // 1_000_000) / RATE
        wave = 0.5 * np.sin(2 * np.pi * 440 * times) * sum((times >= at) & (times < at + 0.2) for at in beeps)
        packets = []
        for first in range(0, len(wave), 800):
            frame = av.AudioFrame.from_ndarray(wave[None, first : first + 800].astype("f4"), "fltp", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), first
            packets += sound.encode(frame)
        copied = [packet for packet in source.demux() if packet.size]
        for packet in copied:
            packet.stream = pictures
        for packet in merge(copied, packets + sound.encode(), key=lambda p: p.dts * p.time_base):
            ticks = round(shift / packet.time_base)
            packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
            output.mux(packet)
    video.unlink()
    return path


def beeps_in(path):
    with av.open(str(path)) as clip:
        frames = list(clip.decode(audio=0))
    loud = np.flatnonzero(np.abs(np.hstack([frame.to_ndarray()[0] for frame in frames])) > 0.1)
    return (frames[0].time + loud[np.diff(loud, prepend=-1e9) > 4800] / frames[0].sample_rate).tolist()


def assert_sums_hold(folder):
    listed = dict(line.split("  ", 1)[::-1] for line in (folder / "SHA256SUMS").read_text().splitlines())
    files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
    del files["SHA256SUMS"]
    assert listed == {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--strict", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)


def make_archive(root):
    """`gate` has sound, and a visit that spans two of its three files. ODD has two visits, a day apart."""
    root.mkdir()
    gate = scene(30, [(8, 12)])
    files = [
        with_beeps(
            write_video(root / "silent.mp4", gate[10 * FPS * n :][: 10 * FPS], FPS, g=10),
            root / f"gate:{n}%d.mp4",
            [at - 10 * n for at in BEEPS],
            "aac",
        )
        for n in range(3)
    ]
    rows = [(file.name, "gate", f"2024-05-01 08:00:{10 * n:02}") for n, file in enumerate(files)]
    for day, second in ((1, 0), (2, 30)):
        files.append(write_video(root / f"=<i>{day}.mp4", scene(9, [(4, 6)], (96, 64), day), FPS, g=10))
        rows.append((files[-1].name, ODD, f"2024-05-0{day} 08:00:{second:02}"))
    with (root / "files.csv").open("w") as manifest:
        csv.writer(manifest).writerows([("path", "camera", "start"), *rows])
    return files


@pytest.fixture(scope="module")
def archive(tmp_path_factory, client):
    root = tmp_path_factory.mktemp("handover")
    files = make_archive(root / "footage")
    options = {"layout": str(root / "footage/files.csv"), "timezone": "Europe/Berlin", "clean_median": 5}
    return bgs.run(
        root / "footage", root / "out", method="zivkovic", client=client, progress=False, **options
    ), files


def chapters(path):
    with av.open(str(path)) as reel:
        return [(float(c["start"] * c["time_base"]), c["metadata"]["title"]) for c in reel.chapters()]


def test_a_reel_has_all_cameras_in_order_of_time(archive, tmp_path):
    exported = bgs.export(archive[0], tmp_path / "reel.mp4", "reel", padding=1)
    assert chapters(tmp_path / "reel.mp4") == [
        (0, f"{ODD} 2024-05-01 08:00:04+02:00"),
        (4, "gate 2024-05-01 08:00:08+02:00"),
        (10, f"{ODD} 2024-05-02 08:00:34+02:00"),
    ]
    times, pictures, length = decoded(tmp_path / "reel.mp4")
    assert (length, times) == (14, pytest.approx(np.arange(14 * FPS) / FPS))
    visited = ((pictures[:, :-40, :, 0] > 220) & (pictures[:, :-40, :, 2] < 100)).any(axis=(1, 2))
    assert visited[::FPS].tolist() == [0, 1, 1, 0, 0, 1, 1, 1, 1, 0, 0, 1, 1, 0]
    ticks = np.abs(np.diff(pictures[:20, -40:-20].astype(int), axis=0)).max(axis=(1, 2, 3)) > 100
    assert np.flatnonzero(ticks).tolist() == [4, 9, 14], "the caption's clock runs"
    with av.open(str(tmp_path / "reel.mp4")) as reel:
        assert reel.metadata["comment"].splitlines() == list(exported.remarks)
    ended_early, unsearched = exported.remarks
    assert "no footage of gate after 2024-05-01T06:00:30" in ended_early
    assert "not recorded" in unsearched


def test_a_reel_merges_overlaps_and_shortens_gaps(run, tmp_path):
    for start in ("08:00:00", "08:20:00"):
        record(tmp_path / "footage", "door", f"2024-05-01T{start}", scene(9, [(4, 6)]))
    bgs.export(run(tmp_path / "footage", tmp_path / "out"), tmp_path, "reel", padding=600)
    assert (len(chapters(tmp_path / "reel.mp4")), decoded(tmp_path / "reel.mp4")[2]) == (1, 9 + 2 + 9)


def test_a_reel_of_nothing_is_not_written(archive, cli, tmp_path):
    status, _, err = cli("export", archive[0].root, tmp_path, "--format", "reel", "--min-duration", 99)
    assert (status, "no reel" in err, "not recorded" in err, list(tmp_path.iterdir())) == (0, True, True, [])


def test_a_movie_holds_hundreds_of_chapters(tmp_path):
    shots = [movie.Shot(np.zeros((16, 16, 3), np.uint8), 500_000, True, f"é{n}") for n in range(300)]
    movie.encode(tmp_path / "a.mp4", shots, 2)
    assert chapters(tmp_path / "a.mp4") == [(n / 2, f"é{n}") for n in range(300)]


def test_evidence_holds_the_originals_their_sound_and_a_report(archive, tmp_path):
    results, files = archive
    assert bgs.export(results, tmp_path, "evidence", padding=1).omissions == []
    assert_sums_hold(tmp_path)
    copies = {file.read_bytes(): file for file in (tmp_path / "originals").iterdir()}
    assert set(copies) == {file.read_bytes() for file in files if file != files[2]}
    assert {file.suffix for file in copies.values()} == {".mp4"}
    assert copies[files[0].read_bytes()].stat().st_mtime_ns == files[0].stat().st_mtime_ns

    rows = {row["camera"]: row for row in index(tmp_path)}
    assert rows[f"'{ODD}"]["file"].startswith("'=")
    start = 8 - float(rows["gate"]["event_at_s"])
    assert beeps_in(tmp_path / rows["gate"]["clip"]) == pytest.approx([at - start for at in BEEPS], abs=0.05)

    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page
    facts = [ODD, files[0].name, "Europe/Berlin", "zivkovic", f"bgs {bgs.__version__}", "not recorded"]
    facts += ["2024-05-01 08:00:09.000+02:00", hashlib.sha256(files[0].read_bytes()).hexdigest()]
    assert [fact for fact in facts if fact not in html.unescape(page)] == []
    assert page.count("<td>as analysed</td>") == 4


def test_evidence_says_which_files_have_changed(run, cli, tmp_path):
    files = make_archive(tmp_path / "footage")
    run(tmp_path / "footage", tmp_path / "out", layout=str(tmp_path / "footage/files.csv"), clean_median=5)
    data, before = bytearray(files[3].read_bytes()), files[3].stat()
    data[data.index(b"mdat") + 1000] ^= 1
    files[3].write_bytes(data)
    os.utime(files[3], ns=(before.st_atime_ns, before.st_mtime_ns))
    files[4].write_bytes(files[4].read_bytes() + b"more")
    files[0].touch()
    status, _, err = cli("export", tmp_path / "out", tmp_path / "case", "--format", "evidence")
    changed = [line.partition(": CHANGED")[0] for line in err.splitlines() if "CHANGED" in line]
    assert (status, changed) == (3, [str(file) for file in files[3:]])
    page = (tmp_path / "case/report.html").read_text()
    assert ("1 of its 45 frames differ" in page, page.count("its date is not")) == (True, 1)
    assert_sums_hold(tmp_path / "case")


@pytest.mark.parametrize(
    ("name", "codec", "shift", "gop"),
    [("a.mov", "pcm_alaw", 0, 999), ("a.ts", "mp2", 2**33 / 90_000 - 8, 10), ("a.avi", "pcm_mulaw", 0, 10)],
)
def test_sound_stays_with_its_pictures(run, tmp_path, name, codec, shift, gop):
    options = {"codec": "mpeg4", "qmax": 3} if name == "a.avi" else {"sc_threshold": 0}
    silent = write_video(tmp_path / "silent.mp4", scene(20, [(14, 17)]), FPS, g=gop, **options)
    source = with_beeps(silent, tmp_path / name, [3, 15, 16.5], codec, shift)
    bgs.export(run(source, tmp_path / "out", clean_median=5), tmp_path / "case", "evidence", min_duration=2)
    [row] = index(tmp_path / "case")
    start = float(row["offset_s"]) - float(row["event_at_s"])
    assert beeps_in(tmp_path / "case" / row["clip"]) == pytest.approx([15 - start, 16.5 - start], abs=0.06)


def test_evidence_of_images_on_s3(run, s3, tmp_path):
    source = write_sequence(tmp_path / "road", scene(8, [(4, 6)]))
    results = run(source, tmp_path / "out", clean_median=5, source_fps=FPS)
    shutil.copy(source / "input/in000001.png", source / "input/in000025.png")
    exported = bgs.export(results, s3, "evidence", padding=0)
    assert ["in000025.png" in line for line in exported.omissions if "CHANGED" in line] == [True]
    Location(s3).fs.get(f"{Location(s3).path}/", str(tmp_path / "case"), recursive=True)
    assert len(list((tmp_path / "case/originals").rglob("*.png"))) == 2 * FPS
    assert_sums_hold(tmp_path / "case")


def test_names_stay_text_in_a_spreadsheet_of_tracks(archive, tmp_path):
    bgs.export(archive[0], tmp_path / "tracks.csv", "tracks", camera=ODD)
    row = next(csv.DictReader((tmp_path / "tracks.csv").open()))
    assert (row["camera"], row["file"]) == (f"'{ODD}", "'=<i>1.mp4")


def test_evidence_from_footage_on_s3(run, s3, tmp_path):
    silent = write_video(tmp_path / "silent.mp4", scene(8, [(4, 6)]), FPS, g=10)
    data = with_beeps(silent, tmp_path / "a.mp4", [5], "aac").read_bytes()
    (Location(s3) / "a.mp4").write(data)
    bgs.export(run(f"{s3}/a.mp4", tmp_path / "out", clean_median=5), tmp_path / "case", "evidence")
    assert (tmp_path / "case/originals/a.mp4").read_bytes() == data
    assert "<td>as analysed</td>" in (tmp_path / "case/report.html").read_text()
    assert beeps_in(tmp_path / "case" / index(tmp_path / "case")[0]["clip"]) == pytest.approx([3], abs=0.05)
