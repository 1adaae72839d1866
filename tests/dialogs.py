"""Synthetic results that put a dialog in a known state."""

from malgwi.recognition.result import Alternative, Result, Word


def simulate_utterance(dialog, confidences, reason="ambiguous", uncertain_words=None):
    """Pass a result to `dialog`.

    `confidences` maps texts to confidences. With `uncertain_words`, all other words get 0.99.
    """
    grammar = dialog.recognizer.grammar
    hypotheses = tuple(
        Alternative(text, confidence, **vars(grammar.interpret(grammar.tokens(text))))
        for text, confidence in confidences.items()
    )
    if not hypotheses:
        return dialog.respond(Result("reject", 0.0, "no_speech"))
    best = hypotheses[0]
    word_confidences = {
        word: 0.99 if uncertain_words and word not in uncertain_words.split() else best.confidence
        for word in best.text.split()
    }
    words = tuple(Word(word, 0, 1, confidence, 1, 0, 0) for word, confidence in word_confidences.items())
    decision = dialog.recognizer.thresholds.make_decision(best.confidence)
    result_fields = vars(best) if decision == "accept" else {"confidence": best.confidence}
    reason = None if decision == "accept" else reason
    return dialog.respond(
        Result(decision=decision, reason=reason, words=words, alternatives=hypotheses, **result_fields)
    )
