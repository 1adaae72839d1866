"""Loads a grammar for one model: in its language, and without the list entries that it cannot pronounce."""

from malgwi.core.errors import UsageError
from malgwi.grammar import Grammar, GrammarSource, Lists, load_grammar
from malgwi.grammar.lists import remove_entries
from malgwi.text.pronouncer import BUILTIN_PHONES, Pronouncer


def bind_grammar(
    source: GrammarSource | None, pronouncer: Pronouncer | None, lists: Lists | None = None
) -> Grammar | None:
    """Load `source` and fill its `lists`. `pronouncer` is None for a whole-word model."""
    if source is None:
        if lists:
            raise UsageError("A list fills a rule of a grammar. Specify --grammar too.")
        return None
    language = pronouncer.language if pronouncer and pronouncer.language in BUILTIN_PHONES else None
    grammar = load_grammar(source, language=language, lists=lists)
    return _remove_unpronounceable_entries(grammar, pronouncer) if pronouncer else grammar


def _remove_unpronounceable_entries(grammar: Grammar, pronouncer: Pronouncer) -> Grammar:
    tokens = list({token for entries in grammar.lists.values() for entry in entries for token in entry.tokens})
    if pronouncer.language in BUILTIN_PHONES:  # both languages can read any word of ASCII letters
        tokens = [token for token in tokens if not (token.isascii() and token.isalpha())]
    failed_tokens = {
        token for token, variants in zip(tokens, pronouncer.try_pronounce_all(tokens), strict=True) if not variants
    }
    if not failed_tokens:
        return grammar
    lists = {
        name: remove_entries(entries, lambda entry: not failed_tokens.isdisjoint(entry.tokens), f'list "{name}"')
        for name, entries in grammar.lists.items()
    }
    return grammar.with_lists({name: kept for name, kept in lists.items() if len(kept) < len(grammar.lists[name])})
