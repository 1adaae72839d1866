"""The trained model, and loading and saving it."""

from dataclasses import dataclass
from functools import cache
from os import PathLike

from malgwi.core.errors import MalgwiError, ModelError, UsageError
from malgwi.core.types import PathName
from malgwi.features.front_end import FrontEnd
from malgwi.model.components import ModelComponents
from malgwi.model.container import ModelFileContents, make_corrupt_model_error, read_model_file, write_model_file
from malgwi.model.migration import migrate_format_1
from malgwi.model.serialization import (
    Arrays,
    ModelValidationError,
    StoredType,
    UnknownComponentError,
    deserialize_value,
    serialize_value,
)
from malgwi.model.stored_keys import COMPONENT_TYPES, MODEL_ATTRIBUTES
from malgwi.model.validation import check_model
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.pronouncer import Pronouncer


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelComponents):
    """Everything that recognition needs. Immutable, so recognizers and threads can share it."""

    skipped: tuple[MalgwiError, ...] = ()  # errors of the recordings that training skipped; not stored

    def __repr__(self) -> str:
        return f"<malgwi.Model: {self.about.get('ready', self.about['recipe'])}, {self.about['units']} units>"

    @property
    def language(self) -> str:
        """The language for prompts: `ko` if the model's words are Korean, else `en`."""
        if self.pronouncer and self.pronouncer.language in ("ko", "en"):
            return self.pronouncer.language
        words = self.pronouncer.lexicon if self.pronouncer else self.acoustic.units.names
        return "ko" if any(map(HANGUL.search, words)) else "en"

    def get_pronouncer(self, lexicon: PathName | None) -> Pronouncer | None:
        """The model's pronouncer, extended with the file `lexicon` if that is not None."""
        if lexicon is None:
            return self.pronouncer
        if self.pronouncer is None:
            raise UsageError("This is a model of whole words, which cannot use a lexicon. Train with --recipe phones.")
        return self.pronouncer.with_lexicon(lexicon)

    def save(self, path: PathName) -> None:
        """Write the model to one file, atomically."""
        arrays: Arrays = {}
        description = serialize_value(self, "model", STORED_TYPES, arrays)
        write_model_file(path, ModelFileContents(description, arrays))


STORED_TYPES = COMPONENT_TYPES | {"Model": StoredType(Model, MODEL_ATTRIBUTES)}


def load(path: PathName = "en") -> Model:
    """Load and validate a model file, or a pretrained model: `en`, `en-accurate` or `ko`."""
    description, arrays, format_version = read_model_file(path)
    try:
        model: Model = deserialize_value(description, Model, "model", STORED_TYPES, arrays)
        check_model(model)
    except UnknownComponentError as component:
        raise ModelError(f"{path} holds {component}, which this malgwi does not know. Upgrade malgwi.") from None
    except ModelValidationError as error:
        raise make_corrupt_model_error(path, error) from None
    return migrate_format_1(model) if format_version < 2 else model


def ensure_model(model: Model | PathName) -> Model:
    if not isinstance(model, Model | str | PathLike):
        raise UsageError(f"A model is a malgwi.Model, a file name, or the name of a pretrained model, not {model!r}.")
    return model if isinstance(model, Model) else load(model)


@cache
def load_vad_front_end() -> FrontEnd:
    """The front end of `en`, whose voice activity detector also serves models that have none."""
    return load("en").front_end
