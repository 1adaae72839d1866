import hashlib
import json

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from malgwi.core.errors import ModelError
from malgwi.nn.whisper.download import (
    ENCODER_ENV_VARIABLE,
    FILE_NAME,
    INDEX_NAME,
    PINNED_REVISIONS,
    check_download,
    find_checkpoint,
)
from malgwi.nn.whisper.weights import read_tensors

TINY = "openai/whisper-tiny"


def create_cached_file(cache_directory, content, is_shared):
    """The layout of huggingface_hub. With Xet, the repository's blob links to a shared one named by its Xet hash."""
    repository = cache_directory / "models--a--b"
    link, blob = repository / "snapshots/0" / FILE_NAME, repository / "blobs" / hashlib.sha256(b"weights").hexdigest()
    target = cache_directory / "blobs/ff" / ("f" * 64) if is_shared else blob
    for path in (link, blob, target):
        path.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    link.symlink_to(blob)
    if is_shared:
        blob.symlink_to(target)
    return link


@pytest.mark.parametrize("is_shared", [False, True])
def test_only_a_damaged_download_is_rejected(tmp_path, is_shared):
    check_download(create_cached_file(tmp_path / "intact", b"weights", is_shared))
    with pytest.raises(ModelError, match=r"is damaged\. Delete the cached file"):
        check_download(create_cached_file(tmp_path / "damaged", b"weighs", is_shared))


def test_download_requests_pinned_revision(tmp_path, monkeypatch):
    requests = []

    def record_download(source, name, revision):
        requests.append((name, revision))
        (path := tmp_path / revision / name).parent.mkdir(exist_ok=True)
        path.touch()
        return str(path)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", record_download)
    find_checkpoint(TINY, ("tokenizer.json",))
    assert requests == [(FILE_NAME, PINNED_REVISIONS[TINY]), ("tokenizer.json", PINNED_REVISIONS[TINY])]


def test_existing_directory_takes_precedence_over_environment(tmp_path, monkeypatch):
    (tmp_path / FILE_NAME).touch()
    monkeypatch.setenv(ENCODER_ENV_VARIABLE, str(tmp_path / "other"))
    assert find_checkpoint(str(tmp_path)) == tmp_path / FILE_NAME
    with pytest.raises(ModelError, match=r"holds no tokenizer\.json"):
        find_checkpoint(str(tmp_path), ("tokenizer.json",))


def test_bfloat16_is_read(tmp_path):
    import torch
    from safetensors.torch import save_file as save_torch_file

    tensor = torch.linspace(-3, 3, 10).bfloat16()
    save_torch_file({"model.encoder.conv1.bias": tensor}, tmp_path / FILE_NAME)
    np.testing.assert_array_equal(read_tensors(tmp_path / FILE_NAME, "encoder")["conv1.bias"], tensor.float())


def test_shards_are_read(tmp_path):
    weight_map = {f"model.encoder.conv{index}.bias": f"model-{index}.safetensors" for index in (1, 2)}
    for value, (name, shard) in enumerate(weight_map.items()):
        save_file({name: np.float16([value])}, tmp_path / shard)
    (tmp_path / INDEX_NAME).write_text(json.dumps({"weight_map": weight_map}))
    assert read_tensors(find_checkpoint(str(tmp_path)), "encoder") == {"conv1.bias": [0], "conv2.bias": [1]}


@pytest.mark.parametrize("content", ["", "[]", '{"weight_map": {}}', '{"weight_map": {"a": "../b.safetensors"}}'])
def test_invalid_shard_index_is_rejected(tmp_path, content):
    (tmp_path / INDEX_NAME).write_text(content)
    with pytest.raises(ModelError, match="has no weight_map"):
        find_checkpoint(str(tmp_path))
