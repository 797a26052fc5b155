"""Derivatives, and Gaussians over them. Every array ends in (row, column).

A measurement z is (Ix, Iy, It). A Gaussian is 9 planes: its mean, then its covariance xx, xy, xt, yy, yt, tt.
"""

from __future__ import annotations

import numpy as np

from bgs.numerics.jit import inline, kernel

f32 = np.float32
Rows = tuple[int, int]  # first and stop
Vector = tuple[np.float32, np.float32, np.float32]
Matrix = tuple[np.float32, np.float32, np.float32, np.float32, np.float32, np.float32]

NEW_VARIANCE = f32(100)
ESTABLISHED = f32(0.05)  # the weight from which a mode may explain a measurement
UNEXPLAINED = f32(1e6)
TINY = f32(1e-6)  # rounds away what would otherwise decay into slow denormals


@kernel
def differentiate(previous: np.ndarray, current: np.ndarray, z: np.ndarray) -> None:
    """Derivatives in x, y and time from two blurred frames, all for the instant between them."""
    height, width = current.shape
    both = np.empty(width + 2, np.float32)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            both[x + 1] = previous[y, x] + current[y, x]
            z[2, y, x] = current[y, x] - previous[y, x]
        both[0], both[width + 1] = both[1], both[width]
        for x in range(width):
            z[0, y, x] = (both[x + 2] - both[x]) * f32(0.25)
        for x in range(width):
            below, above = previous[down, x] + current[down, x], previous[up, x] + current[up, x]
            z[1, y, x] = (below - above) * f32(0.25)


@inline
def _vector(planes: np.ndarray, y: int, x: int) -> Vector:
    return planes[0, y, x], planes[1, y, x], planes[2, y, x]


@inline
def _covariance(g: np.ndarray, y: int, x: int, ridge: np.float32) -> Matrix:
    return g[3, y, x] + ridge, g[4, y, x], g[5, y, x], g[6, y, x] + ridge, g[7, y, x], g[8, y, x] + ridge


@inline
def _second_moment(g: np.ndarray, y: int, x: int, ridge: np.float32) -> Matrix:
    a, b, c = _vector(g, y, x)
    xx, xy, xt, yy, yt, tt = _covariance(g, y, x, ridge)
    return xx + a * a, xy + a * b, xt + a * c, yy + b * b, yt + b * c, tt + c * c


@inline
def _eliminate(matrix: Matrix, vector: Vector, ridge: np.float32) -> tuple[Vector, Vector, Vector]:
    """With matrix = L D L': L^-1 vector, 1 / D, and L's lower entries. Cofactors would cancel in float32."""
    xx, xy, xt, yy, yt, tt = matrix
    first = f32(1) / xx
    l21, l31 = xy * first, xt * first
    second = f32(1) / max(yy - l21 * xy, ridge)
    left = yt - l31 * xy
    l32 = left * second
    third = f32(1) / max(tt - l31 * xt - l32 * left, ridge)
    b = vector[1] - l21 * vector[0]
    return (vector[0], b, vector[2] - l31 * vector[0] - l32 * b), (first, second, third), (l21, l31, l32)


@kernel
def gaussian_scores(
    gaussian: np.ndarray, z: np.ndarray, ridge: np.float32, out: np.ndarray, rows: Rows
) -> None:
    """Squared Mahalanobis distances."""
    for y in range(rows[0], rows[1]):
        for x in range(out.shape[1]):
            mean = _vector(gaussian, y, x)
            error = z[0, y, x] - mean[0], z[1, y, x] - mean[1], z[2, y, x] - mean[2]
            (a, b, c), inverse, _ = _eliminate(_covariance(gaussian, y, x, ridge), error, ridge)
            out[y, x] = a * a * inverse[0] + b * b * inverse[1] + c * c * inverse[2]


@kernel
def flow_scores(gaussian: np.ndarray, z: np.ndarray, ridge: np.float32, out: np.ndarray, rows: Rows) -> None:
    """Squared residuals of the least-squares flow, u Ix + v Iy + It, over their mean square."""
    for y in range(rows[0], rows[1]):
        for x in range(out.shape[1]):
            (_, _, residual), inverse, _ = _eliminate(
                _second_moment(gaussian, y, x, ridge), _vector(z, y, x), ridge
            )
            out[y, x] = residual * residual * inverse[2]


@kernel
def plane_scores(
    gaussian: np.ndarray, normal: np.ndarray, z: np.ndarray, ridge: np.float32, out: np.ndarray, rows: Rows
) -> None:
    """Squared distances from the plane of `normal`, after one more step of inverse iteration on it."""
    width = out.shape[1]
    found = np.empty((4, width), np.float32)
    for y in range(rows[0], rows[1]):
        for x in range(width):
            old = normal[0, y, x] + TINY, normal[1, y, x] + TINY, normal[2, y, x] + TINY
            (a, b, c), inverse, (l21, l31, l32) = _eliminate(
                _second_moment(gaussian, y, x, ridge), old, ridge
            )
            c = c * inverse[2]
            b = b * inverse[1] - l32 * c
            a = a * inverse[0] - l21 * b - l31 * c
            shrink = f32(1) / np.sqrt(a * a + b * b + c * c)
            found[0, x], found[1, x], found[2, x] = a * shrink, b * shrink, c * shrink
            found[3, x] = (a * old[0] + b * old[1] + c * old[2]) * shrink * shrink
        for x in range(width):
            distance = found[0, x] * z[0, y, x] + found[1, x] * z[1, y, x] + found[2, x] * z[2, y, x]
            out[y, x] = distance * distance / max(found[3, x], ridge)
        for axis in range(3):
            for x in range(width):
                normal[axis, y, x] = found[axis, x]


@kernel
def learn(gaussian: np.ndarray, z: np.ndarray, rates: np.ndarray, rows: Rows) -> None:
    """Update Gaussians with z. A rate of 1/t gives batch moments; a negative one starts a broad Gaussian.

    `rates` holds only the rows `rows`.
    """
    width = rates.shape[1]
    error = np.empty((3, width), np.float32)
    for y in range(rows[0], rows[1]):
        for axis in range(3):
            for x in range(width):
                error[axis, x] = z[axis, y, x] - gaussian[axis, y, x]
                gaussian[axis, y, x] = (
                    gaussian[axis, y, x] + abs(rates[y - rows[0], x]) * error[axis, x] + TINY - TINY
                )
        plane = 3
        for i in range(3):
            for j in range(i, 3):
                fresh = NEW_VARIANCE if i == j else f32(0)
                for x in range(width):
                    rate = rates[y - rows[0], x]
                    moved = (f32(1) - rate) * (gaussian[plane, y, x] + rate * error[i, x] * error[j, x])
                    gaussian[plane, y, x] = fresh if rate < 0 else moved + TINY - TINY
                plane += 1


@kernel
def assign(
    distances: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    threshold: np.float32,
    rate: np.float32,
    cascade: bool,
    scores: np.ndarray,
) -> None:
    """Score against the established modes, reweigh, and turn `distances` into each mode's rate for `learn`.

    The nearest mode within the threshold learns, or in a cascade the first. Else the lightest restarts.
    """
    modes, height, width = distances.shape
    best, lightest = np.empty(width, np.float32), np.empty(width, np.float32)
    chosen, spare = np.empty(width, np.int32), np.empty(width, np.int32)
    for y in range(height):
        for x in range(width):
            best[x], lightest[x], chosen[x], spare[x], scores[y, x] = threshold, 2, -1, 0, UNEXPLAINED
        for k in range(modes):
            for x in range(width):
                distance, old = distances[k, y, x], scores[y, x]
                scores[y, x] = min(old, distance) if weights[k, y, x] > ESTABLISHED else old
            for x in range(width):
                distance = distances[k, y, x]
                better = (distance < best[x]) & (counts[k, y, x] > 0)
                chosen[x] = np.int32(k) if better else chosen[x]
                best[x] = (f32(0) if cascade else distance) if better else best[x]
            for x in range(width):
                spare[x] = np.int32(k) if weights[k, y, x] < lightest[x] else spare[x]
                lightest[x] = min(lightest[x], weights[k, y, x])
        for k in range(modes if rate > 0 else 0):
            for x in range(width):
                learns, restarts = chosen[x] == k, (chosen[x] < 0) & (spare[x] == k)
                count = f32(1) if restarts else counts[k, y, x] + f32(learns)
                weight = weights[k, y, x] + rate * (f32(learns) - weights[k, y, x]) + TINY - TINY
                counts[k, y, x], weights[k, y, x] = count, rate if restarts else weight
                own_rate = max(f32(1) / max(count, f32(1)), rate) if learns else f32(0)
                distances[k, y, x] = f32(-1) if restarts else own_rate


@kernel
def integrate(level: np.ndarray, scores: np.ndarray, rate: np.float32, ceiling: np.float32) -> None:
    """Move `level` towards the scores, which are capped at `ceiling`."""
    for y in range(level.shape[0]):
        for x in range(level.shape[1]):
            level[y, x] = max(level[y, x] + rate * (min(scores[y, x], ceiling) - level[y, x]), TINY)
