"""`malgwi pronounce`."""

import sys

import click

from malgwi.cli.console import print_message
from malgwi.core.errors import PronunciationError


@click.command()
@click.argument("lines", nargs=-1, metavar="[TEXT]...")
@click.option("--all", "show_all", is_flag=True, help="Print one line for each pronunciation, most likely first.")
@click.option(
    "--language",
    type=click.Choice(["en", "ko"]),
    help="Language of every text. By default, Korean if it has any Hangul.",
)
@click.option("--no-kiwi", is_flag=True, help="Use only the Korean G2P rules that need no morphological analysis.")
def pronounce(lines: tuple[str, ...], show_all: bool, language: str | None, no_kiwi: bool) -> None:
    """Print each text, its spoken form in Hangul, and its phones. Reads standard input if there is no TEXT."""
    from malgwi.text.subword import MAX_LINE_PRONUNCIATIONS, PhoneticTranscription, list_transcriptions, uses_kiwi

    max_count = MAX_LINE_PRONUNCIATIONS if show_all else 1
    has_failures = has_reported_g2p = False
    for line in lines or sys.stdin:
        text = " ".join(line.removeprefix("\ufeff").split())
        try:
            transcriptions = list_transcriptions(text, morphemes=not no_kiwi, language=language, max_count=max_count)
        except PronunciationError as error:
            print_message(error)
            transcriptions, has_failures = [PhoneticTranscription("", ())], True
        if transcriptions[0].surface_form and not has_reported_g2p:
            has_reported_g2p, with_kiwi = True, uses_kiwi(text, morphemes=not no_kiwi, language=language)
            print_message(
                "Korean by rule, " + ("with Kiwi's morphemes." if with_kiwi else "without Kiwi (the extra `korean`).")
            )
        for spoken_form, phones in transcriptions:
            print(text, spoken_form, " ".join(phones), sep="\t")
    click.get_current_context().exit(int(has_failures))
