"""Length-prefixed frames on the pipes between the agent and its worker."""

from typing import IO

_PREFIX = 4  # bytes


def write_frame(pipe: IO[bytes], frame: bytes) -> None:
    pipe.write(len(frame).to_bytes(_PREFIX, "little") + frame)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> bytes | None:
    """The next frame, or None if the other end has gone."""
    length = int.from_bytes(pipe.read(_PREFIX), "little")
    frame = pipe.read(length)
    return frame if 0 < length == len(frame) else None
