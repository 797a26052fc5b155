"""Requests and bytes with which a default job reads its footage from a loopback S3 server.

    python -m benchmarks.s3_reads [--minutes 20] [--code FOLDER]

The footage is a road at 640x360 and 10 frames a second, with a keyframe every 2 s. What indexing
alone fetches is counted first, and taken off the job's figures.
"""

from __future__ import annotations

import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from moto.server import ThreadedMotoServer

from benchmarks.common import arguments, print_table
from benchmarks.footage import CAMERA, Footage
from bgs.footage.video import index_video
from bgs.location import Location
from tests.conftest import S3_PORT
from tests.s3_traffic import traffic

BUCKET = Location("s3://bucket")
PIECE_S = 10


def measure(name: str, video: Path, copies: int, minutes: int, code: Path) -> list[object]:
    """One row of the table, for a camera whose files are all `video`."""
    source, data = BUCKET / name.replace(" ", "-"), video.read_bytes()
    starts = (datetime(2024, 5, 1) + timedelta(seconds=PIECE_S * number) for number in range(copies))
    files = [source / f"{start:%Y-%m-%d/%H}/road/{start:%M.%S}{video.suffix}" for start in starts]
    for file in files:
        file.write(data)
    with traffic() as indexing:
        for file in files:
            index_video(file, None)
    with TemporaryDirectory() as out, traffic() as job:
        command = [sys.executable, "-m", "bgs", "run", source.url, out, "--workers", "2"]
        environment = os.environ | {"PYTHONPATH": str(code)}
        subprocess.run(command, cwd=code, env=environment, check=True, capture_output=True)
    reads = [request for request in job if request.path.endswith(video.suffix)]
    fetched = sum(request.size for request in reads) - sum(request.size for request in indexing)
    hourly = [round(count * 60 / minutes) for count in (len(indexing), len(reads) - len(indexing))]
    return [name, f"{copies * len(data) / 1e6:.0f}", *hourly, fetched / (copies * len(data))]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--code", type=Path, default=Path.cwd(), help="a checkout whose job is measured")
    options = parser.parse_args()
    footage, seconds = Footage(options.data), 60 * options.minutes
    encoding = ("-i", footage.motorway, "-vf", "scale=640:360,fps=10", "-t", PIECE_S, *CAMERA, "-g", 20)
    piece = footage.made("road-360p-10fps.mp4", *encoding)
    archives = {
        "10 s MP4 files": (piece, seconds // PIECE_S),
        "one MP4 file": (footage.looped(piece, seconds), 1),
        "10 s TS files": (footage.made("road-360p-10fps.ts", "-i", piece, "-c", "copy"), seconds // PIECE_S),
    }
    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    try:
        BUCKET.fs.mkdir(BUCKET.path)
        rows = [measure(name, *files, options.minutes, options.code) for name, files in archives.items()]
    finally:
        server.stop()
    print_table(["archive", "MB", "requests an hour: indexing", "reading", "bytes read, times"], rows)


if __name__ == "__main__":
    main()
