"""`train`: choose a recipe, and run it."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Any

from malgwi.core.errors import DataError, MalgwiError, UsageError
from malgwi.core.files import check_writable
from malgwi.core.types import PathName
from malgwi.corpus.loader import Data, load_recordings, require_transcripts
from malgwi.corpus.recording import Recording
from malgwi.model.model import Model
from malgwi.parallel.executor import create_executor
from malgwi.text.normalization import fold_case, split_words
from malgwi.training.adaptation.from_pretrained import load_en_if_suitable, train_from_en
from malgwi.training.adaptation.methods import AdaptSettings
from malgwi.training.data.checkpoint import Checkpoint, use_checkpoint
from malgwi.training.data.pretrained import load_pretrained_front_end
from malgwi.training.job import TrainingJob
from malgwi.training.neural.recipe import NeuralSettings, train_neural
from malgwi.training.recipes.discrete import DiscreteSettings, train_discrete
from malgwi.training.recipes.phones import PhoneSettings, train_phones
from malgwi.training.recipes.semicontinuous import SemiContinuousSettings, train_semicontinuous
from malgwi.training.recipes.similarity import SimilaritySettings, train_similarity
from malgwi.training.recipes.words import WordSettings, train_words
from malgwi.training.settings import apply_recipe_settings

RECIPES: dict[str, tuple[Callable[[TrainingJob, Any], Model], Any]] = {
    "words": (train_words, WordSettings()),
    "discrete": (train_discrete, DiscreteSettings()),
    "similarity": (train_similarity, SimilaritySettings()),
    "semicontinuous": (train_semicontinuous, SemiContinuousSettings()),
    "phones": (train_phones, PhoneSettings()),
    "neural": (train_neural, NeuralSettings()),
}
FROM_EN = "adapted en"  # selected only by `auto`
MAX_WHOLE_WORD_VOCABULARY = 2_000

log = logging.getLogger(__name__)


def train(
    data: Data,
    *,
    recipe: str = "auto",
    features: str | None = None,
    encoder: PathName | None = None,
    lexicon: PathName | None = None,
    states: int | None = None,
    mixtures: int | None = None,
    iterations: int | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    seed: int = 0,
    output: PathName | None = None,
    report: PathName | None = None,
    after_check: Callable[[list[MalgwiError]], object] | None = None,
) -> Model:
    """Train a model on directories or manifests of recordings. Unusable ones are logged and listed in `Model.skipped`.

    An interrupted call resumes when it is repeated. With `output`, the model is saved there before its checkpoint is
    deleted. `report` receives a TSV of each recording's alignment score. `after_check` is called with the data errors
    before any training, and can abort it by raising.
    """
    for path in (output, report):
        if path is not None:
            check_writable(path)
    if recipe != "auto" and recipe not in RECIPES:
        raise UsageError(f"There is no recipe {recipe!r}. Choose from: auto, {', '.join(RECIPES)}.")
    if features and encoder:
        raise UsageError("Give features or an encoder, not both.")
    if seed < 0:
        raise UsageError(f"The seed must be 0 or more, not {seed}.")
    sources = [data] if isinstance(data, str | PathLike) else list(data)
    recordings = require_transcripts(load_recordings(sources), "training")
    if not any(split_words(text) for text in {recording.text or "" for recording in recordings}):
        raise DataError("There are only recordings to reject. Training needs some with a text.")
    sizes = {"states": states, "mixtures": mixtures, "iterations": iterations}
    overrides = {key: value for key, value in sizes.items() if value is not None} | dict(settings or {})
    en = None
    if recipe == "auto":
        recipe, reason = _choose_recipe(recordings, lexicon)
        if recipe == "words" and not (features or encoder or overrides) and (en := load_en_if_suitable(recordings)):
            recipe, reason = FROM_EN, f"{reason}, which the ready model en mostly recognizes already"
        log.info("Using the %s recipe, since %s.", recipe, reason)
    run_recipe, defaults = (partial(train_from_en, en), AdaptSettings(check=False)) if en else RECIPES[recipe]
    recipe_settings: Any = apply_recipe_settings(defaults, recipe, overrides)
    feature_source = load_pretrained_front_end(fspath(encoder), recipe_settings.layers) if encoder else features
    config = (recipe, recipe_settings, feature_source, lexicon, seed)
    checkpoint = Checkpoint(config, sources, recordings, [lexicon] if lexicon else [])
    with create_executor(jobs) as executor, use_checkpoint(checkpoint, executor):
        job = TrainingJob(recordings, feature_source, lexicon, seed, executor, after_check=after_check)
        model = replace(run_recipe(job, recipe_settings), skipped=tuple(job.skipped))
        if output is not None:
            model.save(output)
        job.report_alignment_scores(report)
        return model


def _choose_recipe(recordings: list[Recording], lexicon: PathName | None) -> tuple[str, str]:
    if lexicon:
        return "phones", "there is a lexicon"
    text_counts = Counter(recording.text for recording in recordings if recording.text)
    phrase_counts = Counter[tuple[str, ...]]()
    for text, count in text_counts.items():
        phrase_counts[tuple(split_words(fold_case(text)))] += count
    if len({word for words in phrase_counts for word in words}) <= MAX_WHOLE_WORD_VOCABULARY:
        if sum(count for count in phrase_counts.values() if count > 1) >= 0.7 * phrase_counts.total():
            return "words", f"the recordings repeat {len(phrase_counts)} phrases"
        if len(phrase_counts) <= 100 and max(map(len, phrase_counts)) <= 6:
            return "words", f"the recordings are of {len(phrase_counts)} short phrases"
    return "phones", "the recordings are of many different sentences"
