"""Click options common to several commands."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import malgwi
from malgwi.core.errors import UsageError

FEATURES_HELP = "mfcc, fbank, lpc, lpcc, weighted-lpcc, mel-lpcc or all-lpc.  [default: mfcc]"

model = click.option(
    "-m", "--model", default="en", show_default=True, metavar="MODEL", help="A model file, or en, en-accurate or ko."
)
jobs = click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Total thread count.  [default: one for each core]"
)
fallback = click.option(
    "--fallback", is_flag=True, help="Add Whisper's transcript to each result that is not accepted."
)
lexicon = click.option("--lexicon", metavar="FILE", help="Pronunciations: a word and its phones on each line.")
rate = click.option(
    "--rate", type=int, metavar="HZ", help="Standard input, or a .raw, .pcm or .sln file, is 16-bit mono at this rate."
)
output_directory = click.option(
    "-o", "--output", "output_directory", metavar="DIRECTORY", help="Write a file for each recording here."
)
output_model = click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
pause = click.option(
    "--pause",
    type=float,
    default=0.6,
    show_default=True,
    metavar="SECONDS",
    help="Trailing silence that ends an utterance.",
)
wake_threshold = click.option(
    "--threshold", type=float, metavar="P", help="Minimum confidence of a wake word.  [default: the model's]"
)


def _parse_pairs(_context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"{option.opts[0]} takes {option.metavar}, not {malformed[0]!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


def _parse_lists(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    files = _parse_pairs(context, option, pairs)
    if len(files) < len(pairs):
        raise UsageError("--list has the same NAME twice. Put the entries of one list into one file.")
    return files


def _parse_grammar_sources(
    _context: click.Context, _option: click.Parameter, names: Sequence[str]
) -> str | tuple[str | Path, ...] | None:
    """Several sources become a tuple of paths, since a tuple of strings that name no file would be phrases."""
    if len(names) > 1:
        return tuple(name if name == "assist" else Path(name) for name in names)
    return names[0] if names else None


grammar = click.option(
    "--grammar",
    multiple=True,
    metavar="FILE|assist",
    callback=_parse_grammar_sources,
    help="JSGF, phrases, Home Assistant's YAML or a directory of it, or assist for its built-in sentences. Repeatable.",
)
lists = click.option(
    "--list",
    "lists",
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_lists,
    help="Fill the rule <NAME> or the list {NAME} with the lines of FILE. Repeatable.",
)


def list_search_files(search_options: Mapping[str, Any]) -> list[str]:
    """The input files that the search options name, so that no output overwrites one."""
    sources = search_options["grammar"] if isinstance(search_options["grammar"], tuple) else [search_options["grammar"]]
    paths = [*sources, *search_options["lists"].values(), *map(search_options.get, ("lm", "lexicon", "skip_words"))]
    return [str(path) for path in paths if path]


def make_format_option[Command: Callable[..., Any]](*formats: str) -> Callable[[Command], Command]:
    """Return a `--format` option that accepts `formats`. The first is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="Output format.",
    )


def add_search_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Decorator that adds the options which are passed to `Recognizer` as keyword arguments."""
    default_template = "  [default: the model's, usually {}]"
    for option in (
        click.option(
            "--reject", type=float, metavar="P", help="Reject below this confidence." + default_template.format(0.4)
        ),
        click.option(
            "--accept",
            type=float,
            metavar="P",
            help="Accept at or above this confidence." + default_template.format(0.8),
        ),
        click.option(
            "--skip-words",
            metavar="FILE",
            help='Harmless extras, such as "please", one on each line.  [default: built in]',
        ),
        lexicon,
        click.option("--lm", metavar="FILE", help="An ARPA n-gram, or sentences to estimate one from."),
        lists,
        grammar,
    ):
        command = option(command)
    return command


settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_pairs,
    help="Any other setting. An unknown key lists the valid keys. Repeatable.",
)


def _connect_cluster(context: click.Context, _option: click.Parameter, address: str | None) -> None:
    """Enter `malgwi.cluster(address)` for the duration of the command, which therefore needs no parameter for it."""
    if address is not None and not context.resilient_parsing:
        context.find_root().with_resource(malgwi.cluster(address))


scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    expose_value=False,
    callback=_connect_cluster,
    help="Run on this Dask scheduler's workers instead of local threads.",
)


def is_on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def require_companion_option(name: str, companion_flag: str, companion_value: object) -> None:
    """Raise `UsageError` if `--name` is set and `companion_value` is falsy, so that no option is silently ignored."""
    if not companion_value and is_on_command_line(name):
        raise UsageError(f"--{name} has no effect without {companion_flag}.")
