"""Requests and bytes with which a default job reads its footage from a loopback S3 server.

    python -m benchmarks.s3_reads [--minutes 40]

The footage is a road at 640x360 and 10 frames a second, with a keyframe every 2 s. What indexing
alone fetches is counted first, and taken off the job's figures.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import commands
from benchmarks.cluster import BUCKET, s3_server
from benchmarks.common import arguments, print_table
from benchmarks.footage import CAMERA, Footage
from bgs.footage.video import index_video
from bgs.location import Location
from tests.s3_traffic import traffic

PIECE_S = 10


def measure(name: str, video: Path, copies: int, minutes: int) -> list[object]:
    """One row of the table, for a camera whose files are all `video`."""
    source, data = Location(BUCKET) / name.replace(" ", "-"), video.read_bytes()
    starts = (datetime(2024, 5, 1) + timedelta(seconds=PIECE_S * number) for number in range(copies))
    files = [source / f"{start:%Y-%m-%d/%H}/road/{start:%M.%S}{video.suffix}" for start in starts]
    for file in files:
        file.write(data)
    with traffic() as indexing:
        for file in files:
            index_video(file, None)
    with traffic() as job:
        commands.run(source.url, "--workers", 2)
    reads = [request for request in job if request.path.endswith(video.suffix)]
    fetched = sum(request.size for request in reads) - sum(request.size for request in indexing)
    hourly = [round(count * 60 / minutes) for count in (len(indexing), len(reads) - len(indexing))]
    return [name, f"{copies * len(data) / 1e6:.0f}", *hourly, f"{fetched / (copies * len(data)):.2f}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, default=40)
    options = parser.parse_args()
    footage, seconds = Footage(options.data), 60 * options.minutes
    encoding = ("-i", footage.motorway, "-vf", "scale=640:360,fps=10", "-t", PIECE_S, *CAMERA, "-g", 20)
    piece = footage.made("road-360p-10fps.mp4", *encoding)
    archives = {
        "10 s MP4 files": (piece, seconds // PIECE_S),
        "one MP4 file": (footage.looped(piece, seconds), 1),
        "10 s TS files": (footage.made("road-360p-10fps.ts", "-i", piece, "-c", "copy"), seconds // PIECE_S),
    }
    with s3_server():
        rows = [measure(name, *files, options.minutes) for name, files in archives.items()]
    print_table(["archive", "MB", "requests an hour: indexing", "reading", "bytes read, times"], rows)


if __name__ == "__main__":
    main()
