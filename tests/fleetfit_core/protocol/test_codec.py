import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fleetfit_core import limits
from fleetfit_core.errors import MessageError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.protocol.codec import Record, decode, encode


class Sample(Record):
    values: Floats
    weight: float = 1.0


@given(arrays(np.float64, array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=12)))
def test_arrays_arrive_bit_for_bit(values):
    received = decode(Sample, encode(Sample(values=values.T))).values
    assert received.shape == values.T.shape
    assert received.tobytes() == values.T.tobytes()


def test_the_format_is_as_documented():
    array = msgpack.ExtType(1, b"\x01\x02\0\0\0" + np.array([1.5, 2.0], "<f8").tobytes())
    payload = b"\x01\x00" + msgpack.packb({"values": array, "added later": 1})
    assert decode(Sample, payload).values.tolist() == [1.5, 2.0]


def test_quantised_readings_shrink_on_the_wire():
    values = np.random.default_rng(0).integers(18, 25, 4000).astype(float)
    assert len(encode(Sample(values=values))) < values.nbytes / 4


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "protocol version"),
        (b"\x02\x00\x80", "protocol version"),
        (b"\x01\x00" + b"\x91" * 100_000, "not a valid"),
        (b"\x01\x00\xdd\xff\xff\xff\xff", "not a valid"),
        (b"\x01\x01" + zlib.compress(bytes(5 * limits.MESSAGE_BYTES)), "over"),
        (bytes(limits.MESSAGE_BYTES + 1), "over the limit"),
        (encode(Sample.model_construct(values=np.ones(1), weight=np.nan)), "finite"),
    ],
    ids=["empty", "future", "nested", "huge list", "bomb", "oversized", "nan"],
)
def test_a_bad_payload_is_refused_with_its_reason(payload, reason):
    with pytest.raises(MessageError, match=reason):
        decode(Sample, payload)


def test_a_message_over_the_limit_is_never_sent():
    with pytest.raises(MessageError, match="over the limit"):
        encode(Sample(values=np.random.default_rng(0).random(400_000)))


@given(st.binary(max_size=60))
def test_random_bytes_are_refused(noise):
    with pytest.raises(MessageError):
        decode(Sample, b"\x01\x00" + noise)
