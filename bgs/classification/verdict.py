"""From what a detector finds in a few views of an event to the event's label."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgs.analysis.geometry import areas, overlaps, shared_area
from bgs.classification.detector import Detections
from bgs.results.labels import ANIMAL, OTHER, PERSON, UNKNOWN, VEHICLE

# The classes of COCO, Pascal VOC, Objects365, Open Images and the traffic data sets.
KINDS = {
    PERSON: "person, people, pedestrian, human, man, woman, boy, girl, child, rider, cyclist",
    VEHICLE: "vehicle, land vehicle, car, van, suv, taxi, truck, lorry, pickup truck, heavy truck,"
    " sports car, ambulance, bus, trailer, tractor, bicycle, bike, motorcycle, motorbike, motor, scooter,"
    " tricycle, train, tram, boat, ship, fire truck, airplane, aeroplane, helicopter",
    ANIMAL: "animal, bird, cat, dog, horse, sheep, cow, cattle, elephant, bear, zebra, giraffe, deer, fox,"
    " pig, goat, rabbit, squirrel, raccoon, monkey, duck, goose, chicken, pigeon",
}
_LABELS = {kind: label for label, kinds in KINDS.items() for kind in kinds.split(", ")}

LEAST_FIT = 0.25  # of a detection to the event's box; a parked car behind a walker fits less
INSIDE = 0.7  # of a detection's box, for it to be one of a group
SURE_SCORE, SURE_FIT = 0.9, 0.5
CERTAIN_SCORE = 0.98  # for one view to be enough
LEAST_SCORE = 0.7
MARGIN = 1.5  # by which a label must outweigh the next
RARE_WEIGHT = 0.5  # of animals and other things, for which a detector readily takes a small or blurred person


class Verdict(NamedTuple):
    """An event's label, with the detector's class and score."""

    label: str = UNKNOWN
    kind: str | None = None
    confidence: float | None = None


class Vote(NamedTuple):
    """What one view says for one label."""

    label: str
    kind: str
    score: float
    fit: float  # intersection over union with the event's box

    @property
    def weight(self) -> float:
        """How much it counts."""
        return self.score * self.fit * (1 if self.label in (PERSON, VEHICLE) else RARE_WEIGHT)


def label_of(kind: str) -> str:
    """The label of a detector's class."""
    return _LABELS.get(kind.lower().replace("_", " ").replace("-", " "), OTHER)


def votes(found: Detections, box: np.ndarray) -> list[Vote]:
    """A vote for each label whose detections, alone or as a group, account for the event's box (corners)."""
    labels = np.array([label_of(kind) for kind in found.kinds], str)
    fits = overlaps(found.corners, box)
    inside = (shared_area(found.corners, box) >= INSIDE * areas(found.corners)) & (
        found.scores >= LEAST_SCORE
    )
    cast = []
    for label in dict.fromkeys(labels.tolist()):
        own = labels == label
        best = int(np.argmax(np.where(own, fits * found.scores, -1)))
        fit = fits[best]
        if label != OTHER and len(group := found.corners[own & inside]) > 1:
            around = np.append(group[:, :2].min(axis=0), group[:, 2:].max(axis=0))
            fit = max(fit, min(overlaps(around, box), 2 * areas(group).sum() / areas(box)))
        if fit >= LEAST_FIT:
            cast.append(Vote(label, str(found.kinds[best]), float(found.scores[best]), float(fit)))
    return cast


def verdict(views: Sequence[Sequence[Vote]]) -> tuple[Verdict, bool]:
    """The label that these views support, and whether it is sure enough to need no other."""
    by_label: dict[str, list[Vote]] = defaultdict(list)
    for view in views:
        for vote in view:
            by_label[vote.label].append(vote)
    ranked = sorted(by_label.values(), key=_weight, reverse=True)
    own, rival = [*ranked, [], []][:2]
    clear = [vote for vote in own if vote.score >= LEAST_SCORE]
    if not clear or len(own) < len(rival) or _weight(own) < MARGIN * _weight(rival):
        return Verdict(), False
    best = max(clear, key=lambda vote: vote.weight)
    strong = sum(vote.score >= SURE_SCORE and vote.fit >= SURE_FIT for vote in own)
    if best.label not in (PERSON, VEHICLE):  # a wrong label would hide it from a search for those
        one_kind = best.label == ANIMAL or len({vote.kind for vote in own}) == 1
        agreed = strong >= 2 and len(own) == len(views) and one_kind and not rival
        return Verdict(best.label, best.kind, best.score) if agreed else Verdict(), False
    return Verdict(best.label, best.kind, best.score), len(clear) > 1 or (
        strong > 0 and best.score >= CERTAIN_SCORE
    )


def _weight(cast: Sequence[Vote]) -> float:
    return sum(vote.weight for vote in cast)
