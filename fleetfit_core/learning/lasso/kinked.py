"""The exact solver for losses made of hinges: semismooth Newton on the augmented Lagrangian.

Each hinge is rounded over a band of width 1/sigma, placed by its dual. Newton's method solves the
rounded problem; then the duals move and the band narrows. Once the band holds just the rows that
lie on their kinks, one step gives the answer. Unlike pivoting, this is not slowed by the repeated
rows and ties that sensors give.
"""

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.lasso.smooth import solve_plus_identity

_TOLERANCE = 1e-7  # of the duality gap, as a share of the objective
_NARROWING = 6.0
_MOST_ITERATIONS = 200
_LONGEST_STEP = 1.5


def minimise_kinked(
    Z: Floats, b: Floats, c: Floats, v: Floats, u: Floats, duals: Floats
) -> tuple[Floats, Floats]:
    """argmin ½‖u − v‖² + Σ c·max(0, b − Z·u) and its duals in [0, 1], from the start u, duals.

    Z is (nodes, rows, p). b, c and duals are (nodes, rows). v and u are (nodes, p).
    """
    solved, solved_duals, left = u.copy(), duals.copy(), np.arange(len(u))
    short = b - np.matvec(Z, u)
    sigma = _first_sigma(Z, c, short, u - v, duals)
    floor = 1e-13 * c.sum(axis=1) + 1e-20
    for _ in range(_MOST_ITERATIONS):
        raw = duals + sigma * short
        new = raw.clip(0.0, 1.0)
        forces, away = c * new, u - v
        gradient = away - np.vecmat(forces, Z)

        # The duality gap has one part that Newton steps close, and one that narrowing closes.
        loss = np.vecdot(c, np.maximum(short, 0.0))
        unsolved, rounding = 0.5 * np.vecdot(gradient, gradient), loss - np.vecdot(forces, short)
        busy = unsolved + rounding > _TOLERANCE * (loss + 0.5 * np.vecdot(away, away)) + floor
        narrow = (busy & (unsolved < 4 * rounding))[:, None]
        if (count := np.count_nonzero(busy)) == 0:
            break
        if count < 0.8 * len(busy):  # copying the rows costs more than a few idle nodes do
            solved[left], solved_duals[left] = u, new
            state = left, Z, c, v, u, duals, short, sigma, floor, raw, new, gradient, narrow
            left, Z, c, v, u, duals, short, sigma, floor, raw, new, gradient, narrow = (
                each[busy] for each in state
            )

        narrowing = np.count_nonzero(narrow)
        if narrowing:
            duals = np.where(narrow, new, duals)
            sigma = np.where(narrow, _NARROWING * sigma, sigma)
        band = raw == new
        Z_band, c_band, short_band = _only(band, Z, c * band, short)
        bend = c_band * sigma
        if narrowing:
            # The band keeps its rows for one full step. Otherwise narrowing would throw them out.
            gradient -= np.vecmat(bend * short_band * narrow, Z_band)
        d = _newton_step(Z_band, bend, gradient)
        shift = np.matvec(Z, d)
        if narrowing < len(u):
            speed = sigma * shift
            moving = ((raw - _LONGEST_STEP * speed).clip(0.0, 1.0) != new) & ~narrow
            raw, speed, work = _only(moving, raw, speed, c * shift)
            length = _line_search(raw, speed, work, gradient, d)
            length[narrow] = 1.0
            d, shift = length * d, length * shift
        u, short = u + d, short - shift
    solved[left], solved_duals[left] = u, new
    return solved, solved_duals


def _first_sigma(Z: Floats, c: Floats, short: Floats, away: Floats, duals: Floats) -> Floats:
    """(nodes, 1) a band about as wide as the scores are about to move."""
    total, forces = c.sum(axis=1) + 1e-100, c * duals
    move = np.abs(np.matvec(Z, away - np.vecmat(forces, Z)))
    width = np.minimum(0.3 * np.vecdot(c, move), 0.5 * np.vecdot(c, np.abs(short)))
    width += np.abs(np.vecdot(c, np.maximum(short, 0.0)) - np.vecdot(forces, short))
    return np.asarray(2 * total / (width + 1e-5 * total))[:, None]


def _only(mask: Bools, *arrays: Floats) -> list[Floats]:
    """Cut (nodes, rows, …) arrays down to the rows in `mask`, padded with other rows."""
    nodes, rows = mask.shape
    mask[:, 0] = True  # so that something is left
    if nodes == 1:
        picked = mask.nonzero()[1]
        return [each.take(picked, axis=1) for each in arrays]
    picked = np.argsort(~mask, axis=1, kind="stable")[:, : mask.sum(axis=1).max()]
    picked = picked + rows * np.arange(nodes)[:, None]
    return [each.reshape(mask.size, *each.shape[2:]).take(picked, axis=0) for each in arrays]


def _newton_step(Z: Floats, bend: Floats, gradient: Floats) -> Floats:
    """−(I + Zᵀ·diag(bend)·Z)⁻¹·gradient."""
    B = Z * np.sqrt(bend)[..., None]
    if B.shape[1] + 12 >= B.shape[2]:
        return -solve_plus_identity(B.mT @ B, gradient)
    # Woodbury's identity gives a much smaller system.
    return np.asarray(
        np.vecmat(solve_plus_identity(B @ B.mT, np.matvec(B, gradient)), B) - gradient
    )


def _line_search(raw: Floats, speed: Floats, work: Floats, gradient: Floats, d: Floats) -> Floats:
    """(nodes, 1) the exact best length of the step d, up to the longest allowed.

    Along d, a row's dual is raw − length·speed cut to [0, 1], and each unit that it falls adds
    `work` to the slope. So the slope is piecewise linear.
    """
    speed = speed + 1e-100
    change = work * np.abs(speed)
    when = np.maximum(np.concatenate([(raw - 1) / speed, raw / speed], axis=1), 0.0)
    order = when.argsort(axis=1)
    first = np.arange(0, when.size, when.shape[1])[:, None]
    order += first
    when, change = when.take(order), np.concatenate([change, -change], axis=1).take(order)
    # After each crossing, the slope at length t is rate·t − offset.
    rate = np.maximum(change.cumsum(axis=1), 0.0) + np.vecdot(d, d)[:, None]
    offset = (change * when).cumsum(axis=1) - np.vecdot(gradient, d)[:, None]
    last = first + (rate[:, 1:] * when[:, 1:] < offset[:, 1:]).sum(axis=1, keepdims=True)
    length: Floats = offset.take(last) / (rate.take(last) + 1e-300)
    return np.minimum(length, _LONGEST_STEP)
