"""Records to bytes and back: JSON where people read along, MessagePack where arrays travel.

A binary payload is one byte of version, one byte that says whether zlib packed the rest, and then
MessagePack. An array is extension type 1: a byte for its rank, a little-endian uint32 for each
axis, and its little-endian float64 values in row order.
"""

import struct
import zlib
from typing import TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from fleetfit_core import limits
from fleetfit_core.config import explain
from fleetfit_core.errors import MessageError
from fleetfit_core.learning.arrays import Floats

VERSION = 1

_ARRAY = 1
_PLAIN, _DEFLATED = bytes([VERSION, 0]), bytes([VERSION, 1])
_WORTH_DEFLATING = 4096  # bytes; a round's parameters are smaller, and would not shrink anyway


class Record(BaseModel):
    """Anything sent or stored. Unknown fields are ignored, so that a release can add some."""

    model_config = ConfigDict(
        frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )


R = TypeVar("R", bound=Record)


def pack(record: object) -> bytes:
    """A record or a dataclass in MessagePack, with no header and no limit."""
    packed: bytes = msgpack.packb(record, default=_plain)
    return packed


def unpack(kind: type[R], packed: bytes) -> R:
    try:
        fields = msgpack.unpackb(packed, ext_hook=_array, use_list=False)
        return kind.model_validate(fields, extra="ignore")
    except ValidationError as error:
        raise MessageError(f"not a valid {kind.__name__}: {explain(error)}") from None
    except (ValueError, TypeError, LookupError, struct.error, msgpack.UnpackException) as error:
        raise MessageError(f"not a valid {kind.__name__}: {type(error).__name__}") from None


def encode(record: Record) -> bytes:
    packed = pack(record)
    payload = (
        _PLAIN + packed if len(packed) < _WORTH_DEFLATING else _DEFLATED + zlib.compress(packed, 1)
    )
    _require_size(payload)
    return payload


def decode(kind: type[R], payload: bytes, inflated_bytes: int = 4 * limits.MESSAGE_BYTES) -> R:
    _require_size(payload)
    header, packed = payload[:2], payload[2:]
    if header == _DEFLATED:
        packed = _inflate(packed, inflated_bytes)
    elif header != _PLAIN:
        raise MessageError(f"not a message of protocol version {VERSION}")
    return unpack(kind, packed)


def encode_json(record: Record) -> bytes:
    return record.model_dump_json().encode()


def decode_json(kind: type[R], payload: bytes) -> R:
    _require_size(payload)
    try:
        return kind.model_validate_json(payload, extra="ignore")
    except ValidationError as error:
        raise MessageError(f"not a valid {kind.__name__}: {explain(error)}") from None


def _require_size(payload: bytes) -> None:
    if len(payload) > limits.MESSAGE_BYTES:
        raise MessageError(f"{len(payload):,} bytes is over the limit of {limits.MESSAGE_BYTES:,}")


def _inflate(deflated: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(deflated, most)
    except zlib.error:
        raise MessageError("its compressed body is damaged") from None
    if not inflater.eof:
        raise MessageError(f"its compressed body is cut short, or over {most:,} bytes")
    return packed


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        header = struct.pack(f"<B{value.ndim}I", value.ndim, *value.shape)
        return msgpack.ExtType(_ARRAY, header + value.astype("<f8", copy=False).tobytes())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.__dict__
    return {name: getattr(value, name) for name in value.__dataclass_fields__}  # type: ignore[attr-defined]


def _array(code: int, data: bytes) -> Floats:
    if code != _ARRAY:
        raise ValueError("unknown extension type")
    shape = struct.unpack_from(f"<{data[0]}I", data, 1)
    # The copy is aligned and writable, which BLAS and libsvm want.
    return np.frombuffer(data, "<f8", offset=1 + 4 * len(shape)).reshape(shape).copy()
