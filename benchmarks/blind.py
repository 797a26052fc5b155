"""How much blind time is found, how much is claimed wrongly, and what looking for it costs.

    python -m benchmarks.blind [--seeds FIRST STOP] [--kinds NAME ...]

Each seed makes a 60 s clip of each kind in tests/blindness.py from real footage, with its own noise, codec,
bit rate and keyframe spacing. Seeds below 100 were used in choosing the constants.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import arguments, print_table, real_frames, use_one_core
from tests.blindness import BLIND, SOUND, blind_spells, dead, record

SECONDS = 60
SCENES = (
    "visitors.mp4",
    "motorway-720p.mp4",
    "auto-exposure.mp4",
    "left-bag.avi",
    "tunnel-clock.mp4",
    "escalator.avi",
    "headlights.mp4",
    "glare.mp4",
)
SIZES = ((216, 384), (240, 320), (360, 640))


def encoder(random: np.random.Generator, pixels: int) -> dict[str, object]:
    """Settings that a camera might have."""
    rate = round(pixels * random.uniform(1, 4))
    control = [
        {"crf": random.integers(18, 33)},
        {"crf": random.integers(18, 33), "preset": "ultrafast"},
        {"b": rate},
        {"b": rate, "maxrate": rate, "bufsize": rate},
        {"codec": "libx265", "crf": random.integers(22, 33)},
    ]
    return control[random.integers(len(control))] | {
        "g": random.choice([5, 10, 20, 40, 100]),
        "bf": random.choice([0, 0, 2]),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 116))
    parser.add_argument("--kinds", nargs="+")
    parser.add_argument("--keep", type=Path, help="a folder for the clips, which are then made only once")
    given = parser.parse_args()
    use_one_core()
    kinds = [kind for kind in (*BLIND, *SOUND) if not given.kinds or kind.__name__ in given.kinds]
    scores: dict[str, list[tuple[float, ...]]] = {kind.__name__: [] for kind in kinds}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(*given.seeds):
            size, video = SIZES[seed % len(SIZES)], f"video/{SCENES[seed % len(SCENES)]}"
            scene = real_frames(size, 150, given.data, video).astype(np.float32)
            for kind in kinds:
                random = np.random.default_rng([seed, *kind.__name__.encode()])
                start, noise = random.uniform(12, 22), random.uniform(1, 5)
                spell, options = (start, start + random.uniform(12, 30)), encoder(random, size[0] * size[1])
                path = Path(given.keep or scratch, f"{kind.__name__}-{seed}.mp4")
                if not path.exists():
                    record(path, kind, scene, SECONDS, spell, random, noise=noise, **options)
                start, stop = (0, SECONDS) if kind is dead else spell if kind in BLIND else (0, 0)
                spells = blind_spells(path)
                inside = [(max(0, min(b, stop) - max(a, start)), cause) for a, b, cause in spells]
                found = sum(seconds for seconds, _ in inside)
                named = sum(seconds for seconds, cause in inside if cause == BLIND.get(kind))
                extra = sum(b - a for a, b, _ in spells) - found
                right = stop - start - found <= 2 and extra <= 2 * (kind in BLIND)
                scores[kind.__name__].append((right, stop - start, found, named, extra))
                if not right:
                    print(f"{path.name}: {start:.1f} to {stop:.1f} s, but {spells[:3]}", options)
    rows = []
    for name, trials in scores.items():
        right, blind, found, named, extra = np.sum(trials, axis=0)
        shares = [f"{part / blind:.0%}" if blind else "" for part in (found, named)]
        rows.append([name.replace("_", " "), f"{right:.0f} of {len(trials)}", *shares, f"{extra:.1f}"])
    print_table(["Kind", "Clips right", "Blind time found", "with its cause", "Seconds wrongly blind"], rows)


if __name__ == "__main__":
    main()
