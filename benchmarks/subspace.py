"""The incremental subspace models against their speed targets, on one core, beside OpenCV's MOG2.

Speed is frames for each CPU second on real footage, with the mask's clean-up and without decoding.
"""

from __future__ import annotations

from benchmarks.common import arguments, mog2_fps, print_table, real_frames, use_one_core
from benchmarks.methods import Entry, online_speed

TARGETS = {
    "orpca": ((576, 720), 100),
    "immc": ((576, 720), 100),
    "immc:stride=1": ((576, 720), 100),
    "reprocs": ((240, 320), 25),
}
FRAMES = 400


def main() -> None:
    options = arguments(__doc__).parse_args()
    use_one_core()
    rows = []
    for name, (shape, target) in TARGETS.items():
        frames = real_frames(shape, FRAMES, options.data)
        fps, peer = online_speed(Entry(name).method, frames, 25, None), mog2_fps(frames[:100])
        rows.append([name, f"{shape[1]}x{shape[0]}", round(fps), target, round(peer)])
    print_table(["method", "size", "frames/s", "target", "MOG2 frames/s"], rows)


if __name__ == "__main__":
    main()
