"""MP3 frame counting (ISO 11172-3 and 13818-3, layer III) before decoding.

libsndfile's decoder estimates the length of a file that has no Xing frame and stops at that estimate. It also prints
warnings about truncated files and unusual tags to standard error. It is therefore given only complete frames, with
their exact count.
"""

import re

from malgwi.audio.limits import make_truncation_error
from malgwi.core.errors import AudioError

MPEG_1 = 3
SAMPLE_RATES = {MPEG_1: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}  # by version
MPEG_1_BITRATES_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
MPEG_2_BITRATES_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
HEADER_BYTES = 4
XING_HAS_COUNT = 1
MAX_TRAILING_BYTES = 512  # unrecognized bytes after the last frame
PADDING = re.compile(rb"\0*")


def may_be_mp3(head: bytes) -> bool:
    """Whether libsndfile would use its MPEG decoder: the file begins with an ID3 tag or a frame sync word."""
    return head.startswith(b"ID3") or int.from_bytes(head[:2]) >= 0xFFE0


def normalize_mp3_stream(data: bytes) -> bytes:
    """The MP3 frames of `data` without tags, preceded by a Xing frame that holds their count."""
    position = _skip_tags(data, 0)
    if data.startswith(b"fLaC", position):  # Some programs put ID3 tags on FLAC too.
        return data[position:]
    frames = []
    while length := _compute_frame_length(data[position : position + HEADER_BYTES]):
        if position + length > len(data):
            raise make_truncation_error("it ends inside an MP3 frame")
        frames.append(data[position : position + length])
        position = _skip_tags(data, position + length)
    if len(frames) < 2:
        raise AudioError("is not audio in a known format, or is an MP3 file with no whole frames.")
    if len(data) - position > MAX_TRAILING_BYTES and not data.startswith((b"APETAGEX", b"LYRICSBEGIN"), position):
        raise AudioError(f"is damaged: its MP3 frames end unexpectedly at byte {position:,}.")

    declared_count = _read_declared_frame_count(frames[0])
    if declared_count is None:
        return _build_xing_frame(frames[0], len(frames)) + b"".join(frames)
    if declared_count > len(frames):
        raise make_truncation_error(
            f"its header declares {declared_count:,} MP3 frames, but {len(frames) - 1:,} are present"
        )
    if declared_count < len(frames) - 1:  # concatenated files
        return _build_xing_frame(frames[1], len(frames) - 1) + b"".join(frames[1:])
    return b"".join(frames)


def _compute_frame_length(header: bytes) -> int:
    """Frame length in bytes; 0 if `header` is not a layer III frame header."""
    if len(header) < HEADER_BYTES or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    version, rate_index, padding = header[1] >> 3 & 3, header[2] >> 2 & 3, header[2] >> 1 & 1
    bitrate_kbps = (MPEG_1_BITRATES_KBPS if version == MPEG_1 else MPEG_2_BITRATES_KBPS)[header[2] >> 4]
    if version not in SAMPLE_RATES or rate_index == 3 or not bitrate_kbps:
        return 0
    sample_count = 1152 if version == MPEG_1 else 576
    return sample_count * bitrate_kbps * 125 // SAMPLE_RATES[version][rate_index] + padding


def _skip_tags(data: bytes, position: int) -> int:
    while position < len(data) and data[position] != 0xFF:
        if data.startswith(b"ID3", position) and len(tag := data[position : position + 10]) == 10:
            footer = 10 if tag[5] & 0x10 else 0
            position += 10 + (tag[6] << 21 | tag[7] << 14 | tag[8] << 7 | tag[9]) + footer
        elif data.startswith(b"TAG", position):
            position += 128
        elif (zeros := PADDING.match(data, position)) and zeros.end() > position:
            position = zeros.end()
        else:
            break
    return position


def _get_xing_offset(frame: bytes) -> int:
    """The Xing tag follows the header and the side information."""
    is_mono = frame[3] >> 6 == 3
    if frame[1] >> 3 & 3 == MPEG_1:
        return HEADER_BYTES + (17 if is_mono else 32)
    return HEADER_BYTES + (9 if is_mono else 17)


def _read_declared_frame_count(frame: bytes) -> int | None:
    tag = frame[_get_xing_offset(frame) :]
    if tag[:4] in (b"Xing", b"Info") and int.from_bytes(tag[4:8]) & XING_HAS_COUNT:
        return int.from_bytes(tag[8:12]) or None
    return None


def _build_xing_frame(template_frame: bytes, frame_count: int) -> bytes:
    # no checksum; a bitrate at which the tag fits
    header = bytes([0xFF, template_frame[1] | 1, 0x90 | template_frame[2] & 0x0C, template_frame[3]])
    tag = b"Xing" + XING_HAS_COUNT.to_bytes(4) + frame_count.to_bytes(4)
    return (header.ljust(_get_xing_offset(header), b"\0") + tag).ljust(_compute_frame_length(header), b"\0")
