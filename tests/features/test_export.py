import io

import numpy as np

from malgwi.features.export import encode_frames

FRAMES = np.float32([[1, -2, 0.5], [0, 3, 4]])


def test_npy_is_read_by_numpy():
    np.testing.assert_array_equal(np.load(io.BytesIO(encode_frames(FRAMES, "npy", "a"))), FRAMES, strict=True)


def test_htk_has_big_endian_header_and_values():
    header = "00000002 000186a0 000c 0009"
    values = "3f800000 c0000000 3f000000 00000000 40400000 40800000"
    assert encode_frames(FRAMES, "htk", "a") == bytes.fromhex(header + values)


def test_a_kaldi_archive_has_a_key_without_spaces_and_a_binary_matrix():
    sizes = "04 02000000 04 03000000"
    values = "0000803f 000000c0 0000003f 00000000 00004040 00008040"
    assert encode_frames(FRAMES, "kaldi", "불 켜/1") == "불_켜/1 \0BFM ".encode() + bytes.fromhex(sizes + values)
