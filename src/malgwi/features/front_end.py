"""The feature pipeline from samples to frames. A file is processed as a stream with one chunk."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malgwi.audio.io import Audio
from malgwi.audio.resampling import WIDEBAND_RATE as WIDEBAND_RATE
from malgwi.audio.resampling import Resampler
from malgwi.core.types import Bools, Floats
from malgwi.features.bandwidth import BandPrior, BandwidthExtender
from malgwi.features.extractors import FeatureExtractor, get_extractor, get_whisper_extractor
from malgwi.features.normalization import LevelNormalizer, MeanNormalizer
from malgwi.features.splicing import SpliceProjector, build_delta_projection
from malgwi.nn.tdnn import Tdnn, TdnnStream
from malgwi.nn.whisper.encoder import OFFLINE_WINDOWS, STREAMING_WINDOWS, Encoder, EncoderStream, WindowConfig

NO_RUNNING_MEAN = 1e15  # a `prior_frames` value that disables the running mean
SILENCE_MARGIN_FRAMES = 16  # on each side of the speech; more adds only redundant silence to training


class Features(NamedTuple):
    frames: Floats  # (frames, dim)
    is_speech: Bools  # (frames,) speech mask


@dataclass(frozen=True)
class FrontEnd:
    """A model's feature configuration and trained feature parameters."""

    name: str
    sample_rate: int
    prior_mean: Floats  # (static dim,) initial value of the running mean
    prior_frames: float  # weight of `prior_mean`, in speech frames
    projection: Floats  # (spliced dim, dim), or empty where the statics are the frames
    band_prior: BandPrior | None = None
    floor_db: float = 0.0  # offset of the extractor's floor: lower preserves weak phones, higher masks noise
    # Optional stages, applied to the static features in this order.
    encoder: Encoder | None = None
    network: Tdnn | None = None
    reduction: Floats | None = None  # (input dim, static dim)

    @classmethod
    def create_untrained(cls, name: str, sample_rate: int) -> FrontEnd:
        """A front end with static features, deltas and level normalization only."""
        dim = get_extractor(name, sample_rate).dim
        return cls(name, sample_rate, np.zeros(dim, np.float32), NO_RUNNING_MEAN, build_delta_projection(dim))

    @classmethod
    def for_network(cls, encoder: Encoder | None, network: Tdnn | None = None) -> FrontEnd:
        """A front end that outputs the frames of `network`, or without one its input: filterbank features or the output
        of `encoder`.
        """
        name = "whisper" if encoder else "fbank"
        dim = network.width if network else (encoder or get_extractor(name, WIDEBAND_RATE)).dim
        mean, empty_projection = np.zeros(dim, np.float32), np.empty((0, 0), np.float32)
        return cls(name, WIDEBAND_RATE, mean, NO_RUNNING_MEAN, empty_projection, encoder=encoder, network=network)

    @property
    def static_dim(self) -> int:
        return len(self.prior_mean)

    @property
    def dim(self) -> int:
        return self.projection.shape[1] or self.static_dim

    @property
    def info(self) -> dict[str, object]:
        """The fields that `malgwi info` prints."""
        encoder_info = {"encoder": self.encoder.source, "layers": list(self.encoder.layers)} if self.encoder else {}
        name = f"a network on {self.name}" if self.network else self.name
        return {"features": name, **encoder_info, "sample_rate": self.sample_rate, "dimensions": self.dim}

    @property
    def supports_narrowband(self) -> bool:
        """Whether audio below `sample_rate` is supported."""
        return bool(self.band_prior or self.encoder or self.network)

    @property
    def extractor(self) -> FeatureExtractor:
        if self.encoder:
            return get_whisper_extractor(self.encoder.band_count, self.sample_rate)
        return get_extractor(self.name, self.sample_rate)

    @property
    def is_causal(self) -> bool:
        """Whether the latency from samples to frames is under a second.

        If not, an utterance is best processed after it ends.
        """
        return self.encoder is None

    def create_level_normalizer(self) -> LevelNormalizer:
        floor = self.extractor.floor * np.float32(10 ** (self.floor_db / 10))
        return LevelNormalizer(self.extractor.energy_weights, floor, self.extractor.look_ahead)

    def compute_features(self, audio: Audio) -> Features:
        return FeatureStream(self, audio.rate, OFFLINE_WINDOWS).feed(audio.samples, last=True)


class PowerFeatureStream:
    """Converts samples at any rate to power features."""

    def __init__(self, front_end: FrontEnd, source_rate: int) -> None:
        self._resampler = Resampler(source_rate, front_end.sample_rate)
        self._spectrum_analyzer = front_end.extractor.spectrum_analyzer
        self._remainder = np.empty(0, np.float32)

    def feed(self, samples: Floats, last: bool) -> Floats:
        samples = self._resampler.feed(samples, last)
        if len(self._remainder):
            samples = np.concatenate([self._remainder, samples])
        power_features = self._spectrum_analyzer.compute_power_features(samples)
        self._remainder = samples[len(power_features) * self._spectrum_analyzer.hop :].copy()
        return power_features

    def peek(self) -> Floats:
        return self._spectrum_analyzer.compute_power_features(np.concatenate([self._remainder, self._resampler.peek()]))


class StaticFeatureStream:
    """Converts power features to normalized static features."""

    def __init__(self, front_end: FrontEnd, source_rate: int, windows: WindowConfig = OFFLINE_WINDOWS) -> None:
        self._extractor, self._reduction = front_end.extractor, front_end.reduction
        self._level_normalizer = front_end.create_level_normalizer()
        self._mean_normalizer = MeanNormalizer(front_end.prior_mean, front_end.prior_frames)
        is_narrowband = source_rate < front_end.sample_rate
        self._bandwidth_extender = (
            BandwidthExtender(front_end.band_prior, source_rate) if is_narrowband and front_end.band_prior else None
        )
        self._encoder = EncoderStream(front_end.encoder, windows) if front_end.encoder else None
        self._network = TdnnStream(front_end.network) if front_end.network else None
        self._speech_mask = _SpeechMaskBuffer()

    def feed(self, power_features: Floats, last: bool) -> Features:
        normalized, is_speech = self._level_normalizer.feed(power_features, last)
        if self._bandwidth_extender:
            self._bandwidth_extender.impute_bands(normalized)
        if self._encoder:  # the encoder normalizes the level of each window itself
            statics, is_speech = self._speech_mask.attach_mask(self._encoder.feed(power_features, last), is_speech)
        else:
            statics = self._extractor.compute_statics(normalized)
        if self._network:
            statics, is_speech = self._network.feed(statics, last)
        if self._reduction is not None:
            statics = statics @ self._reduction
        self._mean_normalizer.subtract_mean(statics, is_speech)
        return Features(statics, is_speech)


class FeatureStream:
    """Converts samples to frames. The output is independent of chunk boundaries, up to rounding."""

    def __init__(self, front_end: FrontEnd, source_rate: int, windows: WindowConfig = STREAMING_WINDOWS) -> None:
        self._power_stream = PowerFeatureStream(front_end, source_rate)
        self._static_stream = StaticFeatureStream(front_end, source_rate, windows)
        self._projector = SpliceProjector(front_end.projection)
        self._speech_mask = _SpeechMaskBuffer()

    def feed(self, samples: Floats, last: bool = False) -> Features:
        return self._process_power_features(self._power_stream.feed(samples, last), last)

    def peek(self) -> Features:
        """The frames that ending the stream now would return. Changes no state."""
        return _fork_stage(self)._process_power_features(self._power_stream.peek(), last=True)

    def _process_power_features(self, power_features: Floats, last: bool) -> Features:
        statics, is_speech = self._static_stream.feed(power_features, last)
        return self._speech_mask.attach_mask(self._projector.feed(statics, last), is_speech)


class _SpeechMaskBuffer:
    """Buffers the speech mask of the frames that a stage has not yet emitted."""

    def __init__(self) -> None:
        self._is_speech = np.empty(0, np.bool_)

    def attach_mask(self, frames: Floats, is_speech: Bools) -> Features:
        is_speech = np.concatenate([self._is_speech, is_speech])
        self._is_speech = is_speech[len(frames) :]
        return Features(frames, is_speech[: len(frames)])


_STAGES = (
    StaticFeatureStream,
    LevelNormalizer,
    MeanNormalizer,
    EncoderStream,
    TdnnStream,
    SpliceProjector,
    _SpeechMaskBuffer,
)


def _fork_stage[Stage](stage: Stage) -> Stage:
    """An independent copy of `stage`. Arrays are shared, since stages replace them and never modify them."""
    fork = copy(stage)
    vars(fork).update({name: _fork_stage(part) for name, part in vars(stage).items() if isinstance(part, _STAGES)})
    return fork


def find_speech_span(is_speech: Bools, margin: int = SILENCE_MARGIN_FRAMES) -> slice:
    """The frames from the first to the last speech frame, plus `margin` on each side; all frames if none is speech."""
    speech_indices = np.flatnonzero(is_speech)
    return (
        slice(max(0, speech_indices[0] - margin), speech_indices[-1] + 1 + margin)
        if len(speech_indices)
        else slice(None)
    )


def compute_raw_statics(name: str, audio: Audio) -> Floats:
    """Static features comparable to other toolkits: at 16-bit sample scale, without normalization."""
    extractor = get_extractor(name, audio.rate)
    power_features = extractor.spectrum_analyzer.compute_power_features(audio.samples * np.float32(32768))
    return extractor.compute_statics(
        power_features + np.finfo(np.float32).eps * extractor.floor / extractor.floor.max()
    )
