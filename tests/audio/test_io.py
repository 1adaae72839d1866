import io
import os
import struct
import sys
import threading
import wave

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from malgwi.audio.io import read_audio, read_audio_bytes, read_sample_rate
from malgwi.core.errors import AudioError

RATE = 48_000
TIME = np.arange(3 * RATE) / RATE
SWEEP = (0.4 * np.sin(2 * np.pi * (200 * TIME + 300 * TIME**2))).astype(np.float32)


def encode_with_soundfile(file_format, subtype, samples=SWEEP, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=file_format, **options)
    return file.getvalue()


def encode_with_av(file_format, codec, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=file_format, options=options) as container:
        stream = container.add_stream(codec, rate=RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([0 * SWEEP, SWEEP]), format="fltp", layout="stereo")
        frame.rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


# Each format's encoder, and the tolerated relative error.
FORMATS = {
    "wav-8": (lambda: encode_with_soundfile("WAV", "PCM_U8"), 0.02),
    "wav-16": (lambda: encode_with_soundfile("WAV", "PCM_16"), 1e-4),
    "wav-24": (lambda: encode_with_soundfile("WAVEX", "PCM_24"), 1e-6),
    "wav-32": (lambda: encode_with_soundfile("WAV", "PCM_32"), 1e-6),
    "wav-double": (lambda: encode_with_soundfile("WAV", "DOUBLE"), 1e-6),
    "wav-ulaw": (lambda: encode_with_soundfile("WAV", "ULAW"), 0.02),
    "rf64": (lambda: encode_with_soundfile("RF64", "PCM_16"), 1e-4),
    "aiff": (lambda: encode_with_soundfile("AIFF", "PCM_16"), 1e-4),
    "flac": (lambda: encode_with_soundfile("FLAC", "PCM_16"), 1e-4),
    "vorbis": (lambda: encode_with_soundfile("OGG", "VORBIS"), 0.1),
    "opus": (lambda: encode_with_soundfile("OGG", "OPUS"), 0.1),
    "mp3": (lambda: encode_with_soundfile("MP3", "MPEG_LAYER_III"), 0.1),
    "mp3-tagged": (lambda: encode_with_av("mp3", "libmp3lame"), 0.1),
    "m4a": (lambda: encode_with_av("ipod", "aac"), 0.1),
    "webm": (lambda: encode_with_av("webm", "libopus"), 0.1),
    "webm-live": (lambda: encode_with_av("webm", "libopus", live="1"), 0.1),
}


@pytest.fixture(scope="module")
def encoded():
    return {name: encode() for name, (encode, _) in FORMATS.items()}


@pytest.fixture
def save_file(tmp_path):
    def write_bytes(data):
        (tmp_path / "소리.wav").write_bytes(data)  # The suffix must not matter.
        return tmp_path / "소리.wav"

    return write_bytes


def compute_relative_error(samples, expected):
    return np.linalg.norm(samples[: len(expected)] - expected) / np.linalg.norm(expected)


def get_read_error(path, *span):
    with pytest.raises(AudioError) as error:
        read_audio(path, *span)
    assert str(error.value).startswith(str(path))
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_round_trips_signal_and_segment(name, encoded, save_file, capfd):
    path, tolerance = save_file(encoded[name]), FORMATS[name][1]
    audio, part = read_audio(path), read_audio(path, 1.25, 2.0)
    assert audio.rate == read_sample_rate(path) == RATE
    assert audio.samples.dtype == np.float32
    assert audio.duration == pytest.approx(3, abs=0.03)
    assert compute_relative_error(audio.samples, SWEEP) < tolerance
    assert part.duration == 0.75
    assert compute_relative_error(part.samples, SWEEP[60_000:96_000]) < tolerance
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("length_fraction", [0.002, 0.41, 0.87])
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "webm-live"])
def test_truncated_file_is_rejected_without_stderr_output(name, length_fraction, encoded, save_file, capfd):
    message = get_read_error(save_file(encoded[name][: int(length_fraction * len(encoded[name]))]))
    assert "cut short" in message or length_fraction < 0.01
    assert capfd.readouterr().err == ""


def test_non_utf8_tag_is_ignored(encoded):
    tagged = encoded["m4a"].replace(b"Lavf", "불켜".encode("cp949"))
    assert tagged != encoded["m4a"]
    assert np.array_equal(read_audio_bytes(tagged, "tagged").samples, read_audio_bytes(encoded["m4a"], "plain").samples)


@given(name=st.sampled_from(sorted(FORMATS)), byte_index=st.integers(0, 90), value=st.sampled_from([0, 1, 127, 255]))
def test_corrupt_header_decodes_or_raises_audio_error(encoded, name, byte_index, value):
    data = bytearray(encoded[name])
    data[byte_index] = value
    try:
        assert np.isfinite(read_audio_bytes(bytes(data), "damaged").samples).all()
    except AudioError as error:
        assert str(error).startswith("damaged: ")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>" * 50, "not audio"),
        ("안녕".encode("utf-16") * 500, "not audio"),  # Its byte order mark looks like an MPEG frame.
        (encode_with_soundfile("WAV", "PCM_16", SWEEP[:0]), "no samples"),
        (encode_with_soundfile("WAV", "PCM_16", SWEEP[:0]) + b"LIST\4\0\0\0INFO", "no samples"),
        (encode_with_soundfile("WAV", "FLOAT", [0.1, np.nan]), "NaN"),
        (encode_with_soundfile("WAV", "DOUBLE", [0.1, 1e300]), "infinite"),
        (encode_with_soundfile("WAV", "PCM_16", [0.1], rate=8), "sample rate of 8 Hz"),
    ],
    ids=range(8),
)
def test_invalid_file_is_rejected_with_cause(data, cause, save_file, capfd):
    assert cause in get_read_error(save_file(data))
    assert capfd.readouterr().err == ""


def test_missing_file_and_directory_errors_name_path(tmp_path):
    assert "does not exist" in get_read_error(tmp_path / "none.wav")
    assert "is a directory" in get_read_error(tmp_path)


def test_no_descriptor_is_left_open(encoded, save_file):
    def find_free_descriptors():
        descriptors = [os.dup(2) for _ in range(8)]
        for descriptor in descriptors:
            os.close(descriptor)
        return descriptors

    expected = find_free_descriptors()
    read_audio(save_file(encoded["flac"]))
    get_read_error(save_file(b"not audio" * 99))
    assert find_free_descriptors() == expected


def test_overlong_file_is_rejected_but_its_segments_are_readable(save_file):
    path = save_file(encode_with_soundfile("WAV", "PCM_U8", [0.0, 0.0], rate=1000)[:40] + b"\xff" * 4)
    os.truncate(path, 7 * 3600 * 1000)
    assert "longer than the 6 hours" in get_read_error(path)
    assert read_audio(path, 24_000, 24_001).duration == 1


def test_segment_overshoot_is_limited(encoded, save_file):
    path = save_file(encoded["wav-16"])
    assert read_audio(path, 2, 3.2).duration == 1
    for span in [(2, 4), (3, 3.2), (2, 1), (-1, 1), (np.nan, 1), (0, np.inf)]:
        assert "lasts 3.00 s" in get_read_error(path, *span)


@pytest.mark.parametrize("length", [0, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_wav_with_unknown_length_is_read_to_end(length, encoded):
    data = encoded["wav-16"]
    stream = data[:4] + struct.pack("<I", min(length + 36, 2**32 - 1)) + data[8:40] + struct.pack("<I", length)
    audio = read_audio_bytes(stream + data[44:] + b"\1", "-")
    assert len(audio.samples) == len(SWEEP)
    assert compute_relative_error(audio.samples, SWEEP) < 1e-4


def test_flac_with_unknown_length_is_read_to_end(encoded):
    data = bytearray(encoded["flac"])
    data[22:26] = bytes(4)  # the low bits of STREAMINFO's sample count
    assert compute_relative_error(read_audio_bytes(bytes(data), "-").samples, SWEEP) < 1e-4


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100])
def test_vbr_mp3_without_xing_frame_is_read_to_end(rate, capfd):
    noise_then_silence = np.pad(np.random.default_rng(0).normal(0, 0.1, rate), (0, 2 * rate))
    data = encode_with_soundfile("MP3", "MPEG_LAYER_III", noise_then_silence, rate, bitrate_mode="VARIABLE")
    without_xing = data[data.index(data[:2], 150) :]
    assert b"Xing" in data
    assert b"Xing" not in without_xing
    assert read_audio_bytes(without_xing + b"TAG".ljust(128), "-").duration == pytest.approx(3.1, abs=0.12)
    assert capfd.readouterr().err == ""


def test_concatenated_mp3_files_are_read_completely(encoded, capfd):
    assert read_audio_bytes(2 * encoded["mp3-tagged"], "-").duration == pytest.approx(6.05, abs=0.1)
    assert capfd.readouterr().err == ""


def test_raw_samples_need_a_rate_and_a_wav_header_overrides_it(encoded):
    audio = read_audio_bytes(struct.pack("<2h", 16384, -32768) + b"\1", "-", 8000)
    assert (audio.samples.tolist(), audio.rate) == ([0.5, -1.0], 8000)
    assert read_audio_bytes(encoded["wav-16"], "-", 8000).rate == RATE
    with pytest.raises(AudioError, match="standard input: is empty"):
        read_audio_bytes(b"", "standard input", 8000)


def test_a_pipe_is_read_like_a_file(encoded):
    reader, writer = os.pipe()

    def write_pipe():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(encoded["flac"])

    threading.Thread(target=write_pipe, daemon=True).start()
    assert compute_relative_error(read_audio(reader).samples, SWEEP) < 1e-4


def test_a_missing_extra_names_its_install_command(encoded, save_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "Install the extra media" in get_read_error(save_file(encoded["m4a"]))


def test_unusual_wav_headers_decode_correctly(corpora):
    # libsndfile and FFmpeg both misread 24 bits in four bytes; these values are from hound's own tests.
    padded = np.array([[-96, 23_052], [8_388_607, -8_360_672]]) / 2**23
    paths = sorted((corpora / "wav-formats").glob("*.wav"))
    assert len(paths) == 14
    for path in paths:
        channels, rate = soundfile.read(path, always_2d=True)
        channels = padded if "4byte" in path.name else channels
        # Each of the stereo files happens to have its channels in opposite phase.
        expected = channels @ ([1] if channels.shape[1] == 1 else [0.5, -0.5])
        audio = read_audio(path)
        assert audio.rate == rate
        np.testing.assert_allclose(audio.samples, expected, rtol=1e-6, err_msg=path.name)


def test_24_bits_in_the_high_bytes_of_four_are_not_shifted():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 4, 16_000, 0, "NONE", ""))
        writer.writeframes(struct.pack("<2i", 2**30, -256))
    data = file.getvalue()[:34] + struct.pack("<H", 24) + file.getvalue()[36:]
    assert read_audio_bytes(data, "-").samples.tolist() == [0.5, -(2**-23)]
