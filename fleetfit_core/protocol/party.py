"""What the link asks of the logic behind it: messages and the time in, messages out."""

from collections.abc import Mapping
from typing import NamedTuple


class Publish(NamedTuple):
    """A message to send. One with a `receipt` goes at QoS 1, and the receipt comes back."""

    topic: str
    payload: bytes
    retain: bool = False
    receipt: int | None = None


class Party:
    """One end of the protocol. It owns no socket and reads no clock: `now` is monotonic seconds.

    After any call, whoever drives it sends what stands in `outgoing` and empties that list.
    """

    pace = 1.0  # seconds between ticks
    will: Publish | None = None
    hears_retained = True
    wall_offset = 0.0  # the wall clock less `now`. It stamps what people read, and decides nothing.

    def __init__(self, subscriptions: Mapping[str, int]) -> None:
        self.subscriptions = dict(subscriptions)  # topic filter: QoS
        self.outgoing: list[Publish] = []

    def wall(self, now: float) -> float:
        return now + self.wall_offset

    def connected(self, now: float) -> None:
        """The broker has granted the subscriptions. It remembers nothing from before."""

    def disconnected(self, reason: str, now: float) -> None:
        """A connection was lost or could not be made. What had no receipt may be lost."""

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        """A message arrived. It may be late, repeated or nonsense."""

    def acknowledged(self, receipt: int, now: float) -> None:
        """The broker has taken the message that carried this receipt."""

    def tick(self, now: float) -> None:
        """Time has passed."""
