import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from malgwi.audio.sample_buffer import SampleBuffer


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 3000)), max_size=12))
def test_samples_match_stream_indices_and_are_never_modified(steps):
    buffer, actual_and_expected = SampleBuffer(1000), []
    for appended_count, discarded_count in steps:
        buffer.append(np.arange(buffer.end, buffer.end + appended_count, dtype=np.float32))
        buffer.discard_before(buffer.start + discarded_count)
        actual_and_expected.append((buffer.get_samples(0, 10**6), np.arange(buffer.start, buffer.end)))
    assert buffer.end == sum(appended_count for appended_count, _ in steps)
    assert all(np.array_equal(*pair) for pair in actual_and_expected)


def test_bytes_and_arrays_keep_their_order():
    buffer = SampleBuffer(1000)
    for chunk in (b"\x00", b"\x40\x00\xc0", np.float32([0.25]), bytearray(b"\x00\x10\x00")):
        buffer.append(chunk)
    assert (buffer.end, buffer.get_samples(0, 9).tolist()) == (4, [0.5, -0.5, 0.25, 0.125])
