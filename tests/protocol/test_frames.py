import subprocess
import sys
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stokesd.protocol import ProtocolError
from stokesd.protocol.events import unpack_event
from stokesd.protocol.frames import unpack_frame

HEADER = {
    "v": 1,
    "run": "r",
    "seq": 4,
    "index": 2,
    "time_ns": 10**18,
    "unit": "",
    "meta": {},
    "dtype": "<u2",
    "shape": [1, 2],
    "dims": ["y", "x"],
}
PAYLOAD = b"\x01\x00\x00\x01"
PLAIN = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


def test_a_frame_is_little_endian_and_unknown_keys_are_ignored():
    frame = unpack_frame("raw", msgpack.packb(HEADER | {"later": 1}), PAYLOAD)
    assert frame.data.tolist() == [[1, 256]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "|O"}, "dtype"),
        ({"v": 2}, "v: Input should be 1"),
        ({"shape": [2**40, 2**40]}, "payload has 4"),
        ({"shape": [-1]}, "shape"),
    ],
)
def test_a_bad_header_is_named(change, message):
    with pytest.raises(ProtocolError, match=message):
        unpack_frame("raw", msgpack.packb(HEADER | change), PAYLOAD)


@settings(max_examples=200)
@given(st.sampled_from(sorted(HEADER)), PLAIN, st.integers(0, 200), st.binary(max_size=2))
def test_a_mangled_header_is_decoded_or_refused(key, value, place, junk):
    packed = msgpack.packb(HEADER | {key: value, "event": "run_start"})
    packed = packed[:place] + junk + packed[place + len(junk) :]
    with suppress(ProtocolError):
        assert unpack_frame("raw", packed, PAYLOAD).data.tobytes() == PAYLOAD
    with suppress(ProtocolError):
        assert unpack_event(packed).event == "run_start"


def test_the_client_imports_nothing_heavy():
    heavy = "{'numba', 'scipy', 'zarr', 'pyvisa'}"
    code = f"import sys; from stokesd.protocol import Client; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
