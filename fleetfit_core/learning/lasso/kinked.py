"""The exact solver for losses made of hinges: semismooth Newton on the augmented Lagrangian.

Each hinge is rounded over a band of width 1/sigma, placed by its dual. Newton's method solves the
rounded problem; then the duals move and the band narrows. Once the band holds just the rows that
lie on their kinks, one step gives the answer. Unlike pivoting, this is not slowed by the repeated
rows and ties that sensors give.
"""

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.smooth import solve_plus_identity

_TOLERANCE = 1e-8  # of the duality gap, as a share of the objective
_NARROWING = 6.0
_MOST_ITERATIONS = 200
_LONGEST_STEP = 4.0
_FEW_COLUMNS = 16  # up to here, picking out the band's rows costs more than it saves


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
        solved[left], solved_duals[left] = u, new

        # The duality gap has one part that Newton steps close, and one that narrowing closes.
        loss = np.vecdot(c, np.maximum(short, 0.0))
        unsolved, rounding = 0.5 * np.vecdot(gradient, gradient), loss - np.vecdot(forces, short)
        busy = unsolved + rounding > _TOLERANCE * (loss + 0.5 * np.vecdot(away, away)) + floor
        narrow = (unsolved < rounding)[:, None]
        if (count := np.count_nonzero(busy)) == 0:
            break
        if count < len(busy):
            state = left, Z, c, v, u, duals, short, sigma, floor, raw, new, gradient, narrow
            left, Z, c, v, u, duals, short, sigma, floor, raw, new, gradient, narrow = (
                each[busy] for each in state
            )

        narrowing = np.count_nonzero(narrow)
        if narrowing:
            duals = np.where(narrow, new, duals)
            sigma = np.where(narrow, _NARROWING * sigma, sigma)
        bend = c * (raw == new) * sigma
        if narrowing:
            # The band keeps its rows for one full step. Otherwise narrowing would throw them out.
            gradient -= np.vecmat(bend * short * narrow, Z)
        d = _newton_step(Z, bend, gradient)
        shift = np.matvec(Z, d)
        if narrowing < count:
            length = np.where(narrow, 1.0, _line_search(raw, sigma, c, shift, gradient, d))
            d, shift = length * d, length * shift
        u, short = u + d, short - shift
    return solved, solved_duals


def _first_sigma(Z: Floats, c: Floats, short: Floats, away: Floats, duals: Floats) -> Floats:
    """(nodes, 1) a band about as wide as the scores are about to move."""
    total, forces = c.sum(axis=1) + 1e-100, c * duals
    move = np.abs(np.matvec(Z, away - np.vecmat(forces, Z)))
    width = np.minimum(0.3 * np.vecdot(c, move), 0.5 * np.vecdot(c, np.abs(short)))
    width += np.abs(np.vecdot(c, np.maximum(short, 0.0)) - np.vecdot(forces, short))
    return np.asarray(2 * total / (width + 1e-5 * total))[:, None]


def _newton_step(Z: Floats, bend: Floats, gradient: Floats) -> Floats:
    """−(I + Zᵀ·diag(bend)·Z)⁻¹·gradient, where few rows have any bend."""
    p = Z.shape[2]
    if p > _FEW_COLUMNS:
        most = np.count_nonzero(bend, axis=1).max()
        band = np.arange(len(Z))[:, None], np.argsort(bend == 0, axis=1, kind="stable")[:, :most]
        Z, bend = Z[band], bend[band]
    B = Z * np.sqrt(bend)[..., None]
    if B.shape[1] >= p:
        return -solve_plus_identity(B.mT @ B, gradient)
    return np.asarray(
        np.vecmat(solve_plus_identity(B @ B.mT, np.matvec(B, gradient)), B) - gradient
    )


def _line_search(
    raw: Floats, sigma: Floats, c: Floats, shift: Floats, gradient: Floats, d: Floats
) -> Floats:
    """(nodes, 1) the exact best length of the step d.

    Along d the slope is piecewise linear: it steepens while a row is crossing the band.
    """
    speed = sigma * shift + 1e-100
    change = c * shift * np.abs(speed)
    when = np.concatenate([(raw - 1) / speed, raw / speed], axis=1).clip(0.0, _LONGEST_STEP)
    order = when.argsort(axis=1)
    first = np.arange(0, when.size, when.shape[1])[:, None]
    order += first
    when, change = when.take(order), np.concatenate([change, -change], axis=1).take(order)
    # After each crossing, the slope at length t is rate·t − offset.
    rate = np.maximum(change.cumsum(axis=1), 0.0) + np.vecdot(d, d)[:, None]
    offset = (change * when).cumsum(axis=1) - np.vecdot(gradient, d)[:, None]
    last = first + (rate[:, 1:] * when[:, 1:] < offset[:, 1:]).sum(axis=1, keepdims=True)
    return np.asarray(offset.take(last) / (rate.take(last) + 1e-300)).clip(0.0, _LONGEST_STEP)
