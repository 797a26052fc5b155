"""The default job on hard clips with known events. Their footage is not part of the project."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"
TABLE = SHARED / "hard-clips.tsv"
CLIPS = [
    *("room.mp4", "street-empty.mp4", "street.mp4", "night.mp4", "visits.mp4", "triggered", "parked-van.mp4"),
    *("ghost-feet.mp4", "night-grain.mp4", "fast-bird.mp4", "distant-light.mp4"),
    *("rain-infrared.mp4", "spider-web.mp4", "headlight-sweep.mp4", "infrared-flash.mp4"),
    *("blinking-light.mp4", "grey-bottom.mp4", "ptz-patrol.mp4"),
]
pytestmark = pytest.mark.skipif(
    not (TABLE.exists() and shutil.which("ffmpeg")), reason="it needs the real footage, and ffmpeg"
)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hard")
    header, *rows = TABLE.read_text().splitlines(keepends=True)
    (folder / "table.tsv").write_text(header + "".join(row for row in rows if row.split("\t")[0] in CLIPS))
    subprocess.run(["bash", SHARED / "make-awkward-clips", folder, folder / "table.tsv"], check=True)
    return folder


@pytest.mark.parametrize("name", CLIPS)
def test_events_start_when_they_should(name, clips, run, tmp_path):
    rows = csv.DictReader(TABLE.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    starts = next(row["events_at_s"] for row in rows if row["file"] == name)
    events = run(clips / name, tmp_path / "out", method="hindsight").event_rows()
    assert [event["offset_s"] for event in events] == pytest.approx(
        [float(start) for start in starts.split(",") if start], abs=0.6
    )
