"""Accuracy regression tests. The models are small, so the bounds are looser than the benchmark results."""

import malgwi


def compute_metrics(model, recordings, **search_options):
    return malgwi.evaluate(malgwi.Recognizer(model, **search_options), recordings, jobs=1).overall


def test_digit_accuracy_with_thirty_utterances_per_word(corpora, digits_model):
    assert compute_metrics(digits_model, corpora / "fsdd/test.tsv").texts.rate > 0.95


def test_english_wer_on_unseen_speakers(corpora, an4_model):
    assert compute_metrics(an4_model, corpora / "an4/test.tsv", lm=corpora / "an4/bigram.arpa").words.rate < 0.06


def test_english_wer_without_speaker_labels(corpora, an4_model):
    unlabeled = [
        malgwi.Recording(recording.path, recording.audio, recording.text)
        for recording in malgwi.read_data([corpora / "an4/test.tsv"])[::2]
    ]
    assert compute_metrics(an4_model, unlabeled).words.rate < 0.09


def test_korean_phrase_accuracy_on_unseen_speakers(corpora, korean_model):
    recordings = malgwi.read_data([corpora / "pansori/dev.tsv"])[::10]
    assert (
        compute_metrics(korean_model, recordings, grammar=[recording.text for recording in recordings]).texts.rate
        > 0.85
    )


def test_korean_ngram_cer_with_twenty_minutes_of_training_data(corpora, korean_model):
    assert compute_metrics(korean_model, malgwi.read_data([corpora / "pansori/dev.tsv"])[::20]).characters.rate < 0.75
