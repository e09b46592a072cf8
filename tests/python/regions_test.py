import gc

import numpy as np
import pytest

import railhead


def test_peers_put_and_get_with_no_call_by_the_target(pair):
    one, other = pair
    values = np.zeros(100, np.int64)
    with other.expose(values) as region:
        one.put(np.arange(20)[::2], 1, region.key, 8, notify=5)
        assert other.recv(0, 5) == b""
        assert values[:4].tolist() == [0, 0, 2, 4]
        assert one.get(np.empty(2, np.int64), 1, region.key, 16).tolist() == [2, 4]
        with pytest.raises(railhead.Refused):
            one.put(b"x", 1, region.key, values.nbytes)
    with pytest.raises(railhead.Refused):
        one.get(bytearray(1), 1, region.key)


def test_a_region_keeps_its_memory_and_its_rights(pair):
    one, other = pair
    key = other.expose(bytes(range(200)) * 1000, writable=False).key
    gc.collect()
    assert one.get(bytearray(3), 1, key, 199999 - 2) == bytes([197, 198, 199])
    with pytest.raises(railhead.Refused):
        one.put(b"x", 1, key)
    with pytest.raises(BufferError):
        other.expose(b"read only")
    with pytest.raises(railhead.Invalid, match="contiguous"):
        other.expose(np.zeros(9)[::2])
    with pytest.raises(railhead.Invalid, match="16 bytes"):
        one.put(b"x", 1, b"short")


@pytest.mark.parametrize("width", [4, 8])
def test_atomics_return_the_old_value(pair, width):
    one, other = pair
    region = other.allocate(16)
    place = 1, region.key, 8
    assert one.fetch_and_op(5, *place, width=width) == 0
    assert one.fetch_and_op(-6, *place, width=width) == 5
    assert one.fetch_and_op(12, *place, op=railhead.BAND, width=width) == 2 ** (8 * width) - 1
    assert one.compare_and_swap(11, 1, *place, width=width) == 12
    assert one.compare_and_swap(12, 2, *place, width=width) == 12
    assert one.fetch_and_op(7, *place, op=railhead.REPLACE, width=width) == 2
    assert np.frombuffer(region.memory, f"u{width}")[8 // width] == 7
    with pytest.raises(railhead.Invalid):
        one.fetch_and_op(2 ** (8 * width), *place, width=width)
    with pytest.raises(railhead.Invalid):
        one.fetch_and_op(1, *place, op=railhead.MAX)


def test_allocated_memory_outlives_its_region_and_its_context(pair):
    one, other = pair
    region = other.allocate(1 << 20)
    values = np.frombuffer(region.memory, np.uint8)
    one.put(b"abc", 1, region.key, 1000)
    region.close()
    other.close()
    del region
    values[0] = 1
    assert values[1000:1003].tobytes() == b"abc"
