import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration

from malgwi.audio.io import read_audio
from malgwi.features.extractors import get_whisper_extractor
from malgwi.nn.whisper import model
from malgwi.nn.whisper.blocks import KeyValues, compute_attention
from malgwi.nn.whisper.download import find_checkpoint
from malgwi.nn.whisper.encoder import SILENCE_VALUE, compute_whisper_input
from malgwi.nn.whisper.model import WINDOW_FRAMES, Whisper, get_cache_path, load_whisper
from malgwi.nn.whisper.padding import Padding
from malgwi.nn.whisper.search import WindowSearch, find_loop_end
from malgwi.nn.whisper.vocabulary import VOCABULARY_FILES, Vocabulary
from malgwi.numerics.packed_matmul import PackedMatrix

TINY = "openai/whisper-tiny"
PROMPT = [50258, 50259, 50359, 50363]  # start, English, transcribe, no timestamps
END_TOKEN = 50257


@pytest.fixture(scope="module")
def path():
    return find_checkpoint(TINY, VOCABULARY_FILES)


@pytest.fixture(scope="module")
def vocabulary(path):
    return Vocabulary(path.parent)


@pytest.fixture(scope="module")
def log_mel(corpora):
    samples = read_audio(corpora / "librispeech/audio/1272/1272-128104-0001.opus").samples
    return compute_whisper_input(get_whisper_extractor(80, 16000).spectrum_analyzer.compute_power_features(samples))


@pytest.fixture(scope="module")
def padded_log_mel(log_mel):
    return np.pad(log_mel, ((0, WINDOW_FRAMES - len(log_mel)), (0, 0)), constant_values=SILENCE_VALUE)


@pytest.fixture(scope="module")
def compute_reference_log_probs(path, padded_log_mel):
    """The log probabilities of transformers after the prompt and after each token, with full padding."""
    reference = WhisperForConditionalGeneration.from_pretrained(TINY).requires_grad_(False)
    encoded = reference.model.encoder(torch.from_numpy(padded_log_mel.T[None].copy()))

    def compute_log_probs(tokens):
        logits = reference(encoder_outputs=encoded, decoder_input_ids=torch.tensor([[*PROMPT, *tokens]])).logits
        return logits[0, len(PROMPT) - 1 :].log_softmax(-1).numpy()

    return compute_log_probs


@pytest.fixture(scope="module")
def exact_search(path, vocabulary, padded_log_mel):
    whisper = Whisper(path, PackedMatrix)
    return WindowSearch(whisper.decoder, vocabulary, whisper.encode_window(padded_log_mel), "en")


@pytest.fixture(scope="module")
def fast_search(path, vocabulary, log_mel):
    whisper = load_whisper(path)
    return WindowSearch(whisper.decoder, vocabulary, whisper.encode_window(log_mel), None)


def test_greedy_search_matches_transformers(exact_search, compute_reference_log_probs):
    tokens = exact_search.search_greedy(50).tokens
    assert len(tokens) > 10
    assert compute_reference_log_probs(tokens).argmax(axis=1).tolist() == [*tokens, END_TOKEN]


def test_batched_scores_match_transformers(exact_search, vocabulary, compute_reference_log_probs):
    sequences = [vocabulary.encode_text(text) for text in ("Nor is Mr. Quilter's manner", "", "불 켜 줘", "no")]
    expected = [
        compute_reference_log_probs(tokens)[range(len(tokens) + 1), [*tokens, END_TOKEN]].sum() for tokens in sequences
    ]
    np.testing.assert_allclose(exact_search.score_sequences(sequences), expected, atol=0.02)


def test_cached_padding_and_int8_give_the_same_tokens(fast_search, exact_search):
    assert fast_search.language == "en"
    assert fast_search.search_greedy(50).tokens == exact_search.search_greedy(50).tokens


@pytest.mark.parametrize(
    "draft", ["Nor is Mr. Quilter's manner less interesting", "Nor is it less than his hat", "is is"]
)
def test_draft_does_not_change_the_tokens(fast_search, vocabulary, draft):
    expected = fast_search.search_greedy(50).tokens
    assert fast_search.search_greedy(50, draft=vocabulary.encode_text(draft)).tokens == expected


def test_correct_draft_saves_steps(fast_search, monkeypatch):
    tokens, calls, compute_logits = fast_search.search_greedy(50).tokens, [], model.TextDecoder.compute_logits
    monkeypatch.setattr(model.TextDecoder, "compute_logits", lambda *call: calls.append(1) or compute_logits(*call))
    fast_search.search_greedy(50, draft=tokens)
    assert len(calls) <= len(tokens) / 4


def test_prefix_is_continued_up_to_the_token_limit(fast_search):
    tokens = fast_search.search_greedy(50).tokens
    assert fast_search.search_greedy(4, prefix=tokens[:3], draft=tokens).tokens == tokens[3:7]


def test_beam_search_keeps_each_hypothesis_state(fast_search):
    assert fast_search.search_beam(50, 1).tokens == fast_search.search_greedy(50).tokens
    best = fast_search.search_beam(50, 3)
    forced = fast_search.search_greedy(1, prefix=best.tokens)
    assert len(best.tokens) > 10
    assert best.end_log_prob == pytest.approx(forced.end_log_prob, abs=1e-3)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ((7, 8, *[1] * 32), 3),
        ((7, *[1, 2] * 16), 3),
        ((*range(10),) * 4, 10),
        ((1,) * 16, None),
        ((*range(20),) * 3, None),
    ],
)
def test_loop_is_cut_after_its_first_period(tokens, expected):
    assert find_loop_end(tokens) == expected


@pytest.mark.parametrize("position_count", [1, 125, 300, 1500])
def test_pooling_is_exact_for_repeated_keys(position_count):
    rng = np.random.default_rng(0)
    keys = np.float32(rng.normal(size=(2, 10, 64)))[:, rng.integers(10, size=1500)]
    values, queries = np.float32(rng.normal(size=(2, 1500, 64))), np.float32(rng.normal(0, 0.1, (2, 3, 64)))
    utterance = KeyValues(keys[:, :position_count], values[:, :position_count])
    expected = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, (queries, keys, values)), scale=1)
    actual = compute_attention(queries, Padding.from_window(KeyValues(keys, values)).pad_window(utterance))
    np.testing.assert_allclose(actual, expected.transpose(0, 1).flatten(1), atol=1e-4)


def test_cache_is_reused_and_rebuilt_when_truncated(path, fast_search, monkeypatch, tmp_path):
    content = get_cache_path(path).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(model, "read_tensors", None)
        load_whisper(path)
    monkeypatch.setenv("MALGWI_CACHE", str(tmp_path))
    get_cache_path(path).parent.mkdir()
    get_cache_path(path).write_bytes(content[:-1000])
    load_whisper(path)
    assert get_cache_path(path).stat().st_size == len(content)
