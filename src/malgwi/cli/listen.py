"""`malgwi listen`."""

import json
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext, suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import format_rejection, print_message, tune_gc_for_long_running, warn_if_no_grammar
from malgwi.core.errors import UsageError

if TYPE_CHECKING:
    from malgwi.assistant.session import AssistantEvent, AssistantSession, UtteranceEvent
    from malgwi.audio.io import Audio

CHUNK_SECONDS = 0.2  # a file or pipe is fed in chunks of at most this length, so that partial results update


def _list_devices(context: click.Context, _option: click.Parameter, is_set: bool) -> None:
    if is_set:
        from malgwi.audio.microphone import list_microphones

        print("\n".join(list_microphones()) or "No microphone was found.")
        context.exit()


@click.command()
@options.model
@options.add_search_options
@options.fallback
@click.option("--wake", multiple=True, metavar="PHRASE", help="Accept a command only after this wake word. Repeatable.")
@options.wake_threshold
@click.option("--dialog", is_flag=True, help="Ask the user to confirm or repeat uncertain commands.")
@click.option(
    "--confirm", multiple=True, metavar="INTENT", help="With --dialog, always confirm this intent. Repeatable."
)
@options.pause
@click.option(
    "--wait",
    type=float,
    default=8.0,
    show_default=True,
    metavar="SECONDS",
    help="Timeout for a command or an answer.",
)
@click.option("--device", metavar="NAME", help="A microphone's index, or part of its name.")
@click.option(
    "--list-devices",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_devices,
    help="List the microphones.",
)
@click.option("--input", "source", metavar="FILE|-", help="Read a file or a pipe instead of a microphone.")
@click.option("--rate", type=int, metavar="HZ", help="The input is raw 16-bit mono at this rate.")
@options.make_format_option("text", "json")
@click.option("--events", is_flag=True, help="Also print JSON lines for wake words, partial results and timeouts.")
@click.option("--once", is_flag=True, help="Exit after the first actionable command.")
def listen(
    model: str,
    wake: tuple[str, ...],
    threshold: float | None,
    dialog: bool,
    confirm: tuple[str, ...],
    pause: float,
    wait: float,
    device: str | None,
    source: str | None,
    rate: int | None,
    output_format: str,
    events: bool,
    once: bool,
    **search_options: Any,
) -> None:
    """Recognize streaming speech until Ctrl-C."""
    if source is not None and device is not None:
        raise UsageError("Give --device or --input, not both.")
    options.require_companion_option("rate", "--input", source)
    options.require_companion_option("confirm", "--dialog", dialog)
    options.require_companion_option("threshold", "--wake", wake)
    from malgwi.assistant.session import AssistantSession, validate_timeouts

    validate_timeouts(pause, wait)
    recognizer = malgwi.Recognizer(malgwi.load(model), **search_options)
    warn_if_no_grammar(recognizer.model, search_options)
    spotter = (
        malgwi.Spotter(recognizer.model, wake, threshold=threshold, lexicon=search_options["lexicon"]) if wake else None
    )
    dialog_manager = malgwi.Dialog(recognizer, always_confirm=confirm) if dialog else None
    recognizer.engine.warm_up()
    tune_gc_for_long_running()
    printer = _EventPrinter(source or "microphone", output_format == "json" or events, events)
    with suppress(KeyboardInterrupt), closing(_read_chunks(source, device, rate)) as chunks:
        if first_chunk := next(chunks, None):
            session = AssistantSession(
                recognizer, first_chunk.rate, spotter=spotter, dialog=dialog_manager, pause=pause, wait=wait
            )
            with closing(_generate_events(session, chain([first_chunk], chunks), printer, wake)) as event_stream:
                for event in event_stream:
                    if printer.print_event(event) and once:
                        break


def _read_chunks(source: str | None, device: str | None, rate: int | None) -> Generator[Audio]:
    from malgwi.audio.io import Audio
    from malgwi.audio.microphone import stream_microphone
    from malgwi.audio.pipes import read_pipe, stream_file

    if source is None:
        yield from stream_microphone(device)
        return
    for block in read_pipe(sys.stdin.buffer, "standard input", rate) if source == "-" else stream_file(source, rate):
        chunk_length = round(CHUNK_SECONDS * block.rate)
        yield from (
            Audio(block.samples[start : start + chunk_length], block.rate)
            for start in range(0, len(block.samples), chunk_length)
        )


def _generate_events(
    session: AssistantSession, chunks: Iterator[Audio], printer: _EventPrinter, wake: tuple[str, ...]
) -> Generator[AssistantEvent]:
    from malgwi.cli.status_line import open_status_line

    wake_prompt = "Say " + " or ".join(f'"{phrase}"' for phrase in wake)
    with open_status_line(wake_prompt) if sys.stderr.isatty() else nullcontext() as status_display:
        for chunk in chunks:
            yield from session.feed(chunk.samples)
            if status_display:
                status_display.update_display(chunk, session.partial if session.is_awake else None)
            printer.print_partial(session)
    yield from session.finish()


class _EventPrinter:
    """Prints only actionable text, or else JSON, to standard output, and flushes after each line."""

    def __init__(self, path: str, as_json: bool, with_events: bool) -> None:
        self._path, self._as_json, self._with_events, self._partial = path, as_json, with_events, ""

    def print_event(self, event: AssistantEvent) -> bool:
        """Print `event`. Returns whether it had actionable text."""
        from malgwi.assistant.session import TimeoutEvent, UtteranceEvent

        if isinstance(event, UtteranceEvent):
            self._partial = ""
            return self._print_result(event)
        if isinstance(event, TimeoutEvent):
            dialog_fields = {"dialog": event.turn.to_json()} if event.turn else {}
            self._print_notification(
                "lapsed", {"time": event.time, **dialog_fields}, event.turn.prompt if event.turn else "(no command)"
            )
        else:
            self._print_notification("wake", event.to_json(), f"({event.keyword})")
        return False

    def print_partial(self, session: AssistantSession) -> None:
        if self._with_events and session.partial != self._partial:
            self._partial = session.partial
            self._print_notification("partial", {"partial": self._partial}, "")

    def _print_result(self, event: UtteranceEvent) -> bool:
        result = event.effective_result
        if self._as_json:
            fields = {"event": "result"} if self._with_events else {}
            fields |= {"path": self._path, **result.to_json()}
            extra_fields = {
                name: value.to_json() for name, value in (("wake", event.wake), ("dialog", event.turn)) if value
            }
            print(json.dumps(fields | extra_fields, ensure_ascii=False), flush=True)
        elif result.text:
            print(result.text, flush=True)
        elif event.turn:
            print_message(event.turn.prompt)
        else:
            print_message(format_rejection(result))
        return bool(result.text)

    def _print_notification(self, event_name: str, fields: dict[str, Any], message: str | None) -> None:
        if self._with_events:
            print(json.dumps({"event": event_name, **fields}, ensure_ascii=False), flush=True)
        elif not self._as_json:
            print_message(message)
