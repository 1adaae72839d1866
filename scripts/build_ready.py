"""Rebuild the pretrained models. Requires the `dev` extra, the corpora and, except for `en`, onnxruntime.

python -m scripts.build_ready --common-voice DIRECTORY en en-accurate ko

Each finished stage is cached in the benchmarks' work directory, and network training resumes from checkpoints there.
`ko` is initialized from `en-accurate`.
"""

import logging
import pickle
from dataclasses import replace
from functools import wraps

import numpy as np

import malgwi
from benchmarks.harness import WORK_DIRECTORY
from malgwi.augmentation.pipeline import Augmenter
from malgwi.core.files import write_file
from malgwi.features.front_end import FrontEnd
from malgwi.nn.whisper.encoder import Encoder
from malgwi.parallel.executor import create_executor
from malgwi.text.pronouncer import Pronouncer
from malgwi.training.neural.recipe import SEARCH, NeuralSettings, train_network
from malgwi.training.neural.targets import LabeledUtterance, compute_frame_targets
from scripts.fit_ready_confidence import parse_arguments, refit_pretrained_model
from scripts.korean_phone_mapping import build_tied_model, relabel_utterances, untie_model
from scripts.pretrained_data import ENGLISH_CORPORA, PRETRAINED_DIRECTORY, load_training_noises, split_english_speech
from scripts.synthesis import cut_at_pauses, synthesize_lines
from scripts.synthetic_english import generate_english_lines
from scripts.synthetic_korean import generate_korean_lines

STAGE_DIRECTORY = WORK_DIRECTORY / "ready"
WHISPER_SETTINGS = {"skipping": 0.1, "least_snr_db": -6.0}


def cache_stage(build):
    """Cache the result of the function `build_NAME` in STAGE_DIRECTORY as `NAME.pickle`."""

    @wraps(build)
    def load_or_build():
        if not (path := STAGE_DIRECTORY / f"{build.__name__.removeprefix('build_')}.pickle").exists():
            STAGE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            write_file(path, pickle.dumps(build()))
        return pickle.loads(path.read_bytes())

    return load_or_build


def train_aligner(recordings, leaves):
    return malgwi.train(recordings, recipe="phones", settings={"leaves": leaves, "sat": False, "confidence": False})


def label_recordings(recordings, aligner):
    with create_executor(None) as executor:
        return [
            utterance
            for utterance in compute_frame_targets(recordings, aligner, executor)
            if isinstance(utterance, LabeledUtterance)
        ]


def label_phrases(recordings, aligner):
    background_pdf = aligner.acoustic.units.background_pdf
    return [
        phrase
        for utterance in label_recordings(recordings, aligner)
        for phrase in cut_at_pauses(utterance, background_pdf)
    ]


def train_neural_model(name, aligner, utterances, front_end, **settings):
    (directory := STAGE_DIRECTORY / name).mkdir(exist_ok=True)
    neural_settings = NeuralSettings(**settings)
    augmenter = Augmenter.from_recordings(
        [utterance.recording for utterance in utterances], load_training_noises(), neural_settings.least_snr_db, 0
    )
    with create_executor(None) as executor:
        return train_network(aligner, utterances, front_end, augmenter, neural_settings, directory, 0, executor)


@cache_stage
def build_english():
    aligner = train_aligner(recordings := split_english_speech()[0], leaves=1100)
    return aligner, label_recordings(recordings, aligner)


@cache_stage
def build_accented_english():
    return label_phrases(
        synthesize_lines(generate_english_lines(), STAGE_DIRECTORY / "synthetic-en"), build_english()[0]
    )


@cache_stage
def build_korean():
    recordings = synthesize_lines(generate_korean_lines(), STAGE_DIRECTORY / "synthetic-ko")
    aligner = train_aligner(recordings, leaves=300)
    return aligner, label_phrases(recordings, aligner)


@cache_stage
def build_en():
    return train_neural_model("en", *build_english(), FrontEnd.for_network(None), iterations=26)


@cache_stage
def build_en_accurate():
    front_end = FrontEnd.for_network(Encoder.from_source("openai/whisper-base"))
    aligner, real_utterances = build_english()
    utterances = [*real_utterances, *build_accented_english() * 2]
    return train_neural_model("en-accurate", aligner, utterances, front_end, iterations=16, **WHISPER_SETTINGS)


@cache_stage
def build_ko():
    (english_aligner, real_utterances), (aligner, synthetic_utterances), rng = (
        build_english(),
        build_korean(),
        np.random.default_rng(0),
    )
    utterances = [
        *relabel_utterances(real_utterances[3::6], english_aligner.acoustic, rng),
        *relabel_utterances(synthetic_utterances, aligner.acoustic, rng),
    ]
    tied_aligner = replace(
        aligner, acoustic=build_tied_model(aligner.acoustic), ngram=None, pronouncer=Pronouncer("ko")
    )
    model = train_neural_model(
        "ko",
        tied_aligner,
        utterances,
        build_en_accurate().front_end,
        iterations=6,
        learning_rate=0.002,
        **WHISPER_SETTINGS,
    )
    dropped_keys = ("vocabulary", "recordings", "speakers")  # these would describe only the synthetic data
    about = {key: value for key, value in model.about.items() if key not in dropped_keys}
    return replace(model, acoustic=untie_model(model.acoustic), about=about | {"pdfs": model.acoustic.units.states})


MODEL_BUILDERS = {"en": build_en, "en-accurate": build_en_accurate, "ko": build_ko}
SYNTHETIC_DATA_NOTES = {"en": "", "en-accurate": ", and synthetic English", "ko": ", and synthetic Korean"}


def main():
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%T")
    logging.getLogger("malgwi").setLevel("DEBUG")
    arguments = parse_arguments(__doc__)
    for name in arguments.names:
        model = MODEL_BUILDERS[name]()
        about = {"ready": name, **model.about, "trained_on": ENGLISH_CORPORA + SYNTHETIC_DATA_NOTES[name]}
        replace(model, search=SEARCH, about=about).save(PRETRAINED_DIRECTORY / f"{name}.malgwi")
        refit_pretrained_model(name, arguments.common_voice)


if __name__ == "__main__":
    main()
