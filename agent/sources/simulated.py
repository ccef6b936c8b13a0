"""A made-up thermometer and hygrometer, for trying a fleet without hardware."""

import math
import random
from collections.abc import Iterator
from itertools import count
from typing import Literal

from agent.sources.source import Polled, Sensor

_DAY = 120  # readings: short, so that a trial soon sees the whole range
_CLIMATES = ((18.0, 75.0), (27.0, 40.0))  # mean °C and mean %


class Simulated(Polled):
    kind: Literal["simulated"]
    seed: int | None = None  # none gives each node its own weather

    def open(self) -> Sensor:
        return _weather(random.Random(self.seed)).__next__


def _weather(rng: random.Random) -> Iterator[dict[str, float]]:
    warmth, dampness = rng.choice(_CLIMATES)
    phase = rng.uniform(0, math.tau)
    for step in count():
        swing = 5 * math.sin(phase + math.tau * step / _DAY) + rng.gauss(0, 0.5)
        # Air that keeps its water loses about 6% of its relative humidity for each degree.
        humidity = dampness * math.exp(-0.06 * swing) + rng.gauss(0, 1)
        yield {
            "temperature": round(warmth + swing + rng.gauss(0, 0.1), 1),
            "humidity": round(min(humidity, 100), 1),
        }
