"""Locates the files of a Whisper checkpoint in a directory, in the Hugging Face cache or on the hub."""

import hashlib
import json
import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from malgwi.core.errors import ModelError

FILE_NAME, INDEX_NAME = "model.safetensors", "model.safetensors.index.json"
ENCODER_ENV_VARIABLE = "MALGWI_ENCODER"
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
SHARD_NAME = re.compile(r"\w[\w.-]*\.safetensors")
# Any other repository is downloaded at its current commit, and then read from the cache.
PINNED_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}

log = logging.getLogger(__name__)


def is_directory(source: str) -> bool:
    return os.path.isdir(source)  # noqa: PTH112  # (Path.is_dir raises on a name that is too long)


def find_checkpoint(source: str, extra_names: tuple[str, ...] = ()) -> Path:
    """The weights file or shard index of `source`, with its shards and the files `extra_names` in the same directory.

    `source` is a directory or a hub name. MALGWI_ENCODER replaces a hub name, or a directory that no longer exists.
    """
    if directory := source if is_directory(source) else os.environ.get(ENCODER_ENV_VARIABLE):
        path = Path(directory, INDEX_NAME if Path(directory, INDEX_NAME).is_file() else FILE_NAME)
        for name in (*(shard.name for shard in list_shards(path)), *extra_names):
            if not Path(directory, name).is_file():
                raise ModelError(f"{directory} holds no {name}. Copy that file of the Whisper model into it.")
        return path
    if not HUB_NAME.fullmatch(source):
        raise ModelError(
            f"The encoder {source} is neither a directory nor a hub name such as openai/whisper-tiny. "
            f"If its directory has moved, set {ENCODER_ENV_VARIABLE} to the new one."
        )
    try:
        return _fetch_checkpoint(source, extra_names)
    except ModelError:
        raise
    except Exception as cause:  # the hub's client propagates the exceptions of whichever HTTP library it uses
        raise ModelError(
            f"The Whisper model {source} could not be downloaded ({type(cause).__name__}). Connect to the network, "
            f"or copy {', '.join((FILE_NAME, *extra_names))} from https://huggingface.co/{source} into a directory "
            f"and set {ENCODER_ENV_VARIABLE} to that directory. The model `en` needs no download."
        ) from None


def list_shards(path: Path) -> list[Path]:
    """The safetensors files of the checkpoint `path`."""
    if path.name != INDEX_NAME:
        return [path]
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        names = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
        if names and all(map(SHARD_NAME.fullmatch, names)):
            return [path.with_name(name) for name in names]
    raise make_checkpoint_error(path, "has no weight_map of safetensors files in its directory")


def check_download(path: Path) -> None:
    """Verify the shards of a checkpoint in the hub's cache. Each is a symlink to `blobs/<SHA-256>`.

    That blob may link on to a shared file that is named by its Xet hash, so only the first link is read.
    """
    for shard in list_shards(path):
        expected_hash = shard.readlink().name if _is_in_hub_cache(shard) and shard.is_symlink() else ""
        if re.fullmatch("[0-9a-f]{64}", expected_hash):
            with shard.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != expected_hash:
                    raise make_checkpoint_error(shard, "is damaged")


def make_checkpoint_error(path: Path, cause: str) -> ModelError:
    """Only a file in the hub's cache can be downloaded again. Any other may be the user's only copy."""
    if _is_in_hub_cache(path):
        return ModelError(f"{path} {cause}. Delete the cached file {path.resolve()} to download it again.")
    return ModelError(f"{path} {cause}. Check the directory, or restore the file from its source.")


def _is_in_hub_cache(path: Path) -> bool:
    return path.match("models--*/snapshots/*/*")


def _fetch_checkpoint(source: str, extra_names: tuple[str, ...]) -> Path:
    """Downloads only the files that are not cached, all from one commit. The hub's client shows the progress bar."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = PINNED_REVISIONS.get(source)
    cached_paths = (try_to_load_from_cache(source, name, revision=revision) for name in (FILE_NAME, INDEX_NAME))
    if not (path := next((Path(cached) for cached in cached_paths if isinstance(cached, str)), None)):
        from huggingface_hub.errors import RemoteEntryNotFoundError

        log.info("Downloading %s, the first time only.", source)
        try:
            path = Path(hf_hub_download(source, FILE_NAME, revision=revision))
        except RemoteEntryNotFoundError:
            path = Path(hf_hub_download(source, INDEX_NAME, revision=revision))
    for name in (*(shard.name for shard in list_shards(path)), *extra_names):
        if not path.with_name(name).is_file():
            hf_hub_download(source, name, revision=path.parent.name)
    return path
