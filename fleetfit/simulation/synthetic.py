"""A made-up fleet, for a first run with no data.

Greenhouses have long records and behave alike, so one can lend its model to the rest. Boats have
short, noisy records, so none learns well alone. The two kinds follow different laws.
"""

from collections.abc import Sequence

import numpy as np

from fleetfit.datasets import Fleet, NodeData
from fleetfit_core.errors import ConfigError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.readings import Reading, channel

_INPUTS = ("humidity", "light", "pressure")  # %, lux, Pa
_NUMBER, _CLASS = "temperature", "comfort"
_KINDS = {"greenhouse": (5, 2000), "boat": (9, 70)}  # nodes, and readings on each


def fleet(seed: int, target: str | None, features: Sequence[str], classify: bool | None) -> Fleet:
    target = channel(target or (_CLASS if classify else _NUMBER))
    columns = (*_INPUTS, _NUMBER, _CLASS)
    chosen = tuple(channel(name) for name in features) or tuple(n for n in _INPUTS if n != target)
    for name in (target, *chosen):
        if name not in columns:
            raise ConfigError(
                f"the synthetic fleet has no column {name!r}, only {', '.join(columns)}; "
                "name a file or folder to use your own data"
            )
    if _CLASS in chosen or classify == (target != _CLASS):
        raise ConfigError(f"of the synthetic columns, {_CLASS!r} alone holds classes, not numbers")
    rng = np.random.default_rng(seed)
    nodes = {
        f"{kind}-{number}": NodeData(_readings(kind, rows, rng), rows, 0, None, None)
        for kind, (count, rows) in _KINDS.items()
        for number in range(1, count + 1)
    }
    return Fleet(chosen, target, target == _CLASS, nodes)


def _readings(kind: str, rows: int, rng: np.random.Generator) -> list[Reading]:
    damp, sun, weather = (_wander(rows, rng) for _ in _INPUTS)
    if kind == "greenhouse":
        warmth = 2 * np.tanh(sun) - 1.5 * damp + rng.normal(0, 0.6, rows)
    else:
        warmth = -4 + 2 * np.tanh(damp) + 0.7 * sun**2 - weather + rng.normal(0, 0.9, rows)
    comfort = np.array(["cold", "mild", "hot"])[np.digitize(warmth, [-3.3, 0.5])]
    columns = {
        "humidity": np.round(55 + 10 * damp, 1),
        "light": np.round(2000 + 450 * sun),
        "pressure": np.round(101_325 + 600 * weather),
        _NUMBER: np.round(21 + warmth, 2),
        _CLASS: comfort,
    }
    table = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in table]


def _wander(rows: int, rng: np.random.Generator) -> Floats:
    """A series of unit variance in which each value remembers the last few."""
    memory = 0.5 ** np.arange(8)
    noise = rng.standard_normal(rows + len(memory) - 1)
    return np.convolve(noise, memory / np.linalg.norm(memory), mode="valid")
