"""`malgwi serve`."""

import os
import socket
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import print_message, tune_gc_for_long_running, warn_if_no_grammar
from malgwi.core.errors import UsageError
from malgwi.core.extras import require_extra
from malgwi.serving import limits

DEFAULT_WEBSOCKET_PORT = "2700"  # vosk-server's port
HOME_ASSISTANT_TOKEN_VARIABLE = "MALGWI_HOME_ASSISTANT_TOKEN"


@click.command(short_help="Run a recognition server for Home Assistant and other clients.")
@options.model
@options.add_search_options
@options.fallback
@click.option(
    "--home-assistant",
    "home_assistant_url",
    metavar="URL",
    help=f"Follow this instance's names and sentence triggers. The token is in {HOME_ASSISTANT_TOKEN_VARIABLE}.",
)
@click.option("--zeroconf", is_flag=True, help="Announce --wyoming on the local network.")
@click.option("--partials", is_flag=True, help="Send unverified partial results by default. Unsafe with Asterisk.")
@click.option("--keywords", metavar="FILE", help="Wake words for --wyoming, one on each line.")
@options.wake_threshold
@click.option("--wyoming", metavar="URI", help="For Home Assistant: tcp://HOST:PORT, PORT or unix://PATH.")
@click.option(
    "--websocket", metavar="HOST:PORT", help="vosk-server's protocol, and HTTP. A bare port binds to loopback."
)
@click.option(
    "--token",
    envvar="MALGWI_TOKEN",
    show_envvar=True,
    metavar="TOKEN",
    help="Bearer token required of --websocket clients.",
)
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="An additional allowed Host header.")
@click.option("--allow-origin", "origins", multiple=True, metavar="URL", help="An origin whose pages may connect.")
@click.option(
    "--language",
    "languages",
    multiple=True,
    metavar="CODE",
    help="A language to advertise to Home Assistant.  [default: the model's]",
)
@options.pause
@click.option(
    "--connections",
    type=click.IntRange(1),
    default=limits.MAX_CONNECTIONS,
    show_default=True,
    metavar="N",
    help="Maximum concurrent connections.",
)
@click.option(
    "--idle",
    type=click.FloatRange(0, min_open=True),
    default=limits.IDLE_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="Idle timeout of a connection.",
)
@options.jobs
def serve(
    model: str,
    home_assistant_url: str | None,
    zeroconf: bool,
    partials: bool,
    keywords: str | None,
    threshold: float | None,
    wyoming: str | None,
    websocket: str | None,
    token: str | None,
    hosts: tuple[str, ...],
    origins: tuple[str, ...],
    languages: tuple[str, ...],
    pause: float,
    connections: int,
    idle: float,
    jobs: int | None,
    **search_options: Any,
) -> None:
    """Run a recognition server for Home Assistant, Vosk clients and Asterisk, or HTTP clients.

    With no address, the WebSocket server listens on 127.0.0.1:2700. The grammar reloads when its files change,
    and on SIGHUP.
    """
    with require_extra("serve", "malgwi serve"):
        from malgwi.serving.discovery import announce_wyoming, get_announced_address
        from malgwi.serving.event_loop import run_servers
        from malgwi.serving.home_assistant.follower import HomeFollower
        from malgwi.serving.reloading import FileWatcher, Reloader
        from malgwi.serving.service import RecognitionService
        from malgwi.serving.sockets import bind_tcp, bind_uri, parse_host_port
        from malgwi.serving.websocket import create_websocket_app
        from malgwi.serving.wyoming_tasks import build_info

    websocket = websocket or (None if wyoming else DEFAULT_WEBSOCKET_PORT)
    if keywords and not wyoming:
        raise UsageError("Only --wyoming serves wake words, so --keywords needs it.")
    options.require_companion_option("threshold", "--keywords", keywords)
    options.require_companion_option("zeroconf", "--wyoming", wyoming)
    options.require_companion_option("partials", "--websocket", websocket)
    follower = None
    if home_assistant_url is not None:
        if search_options["lm"]:
            raise UsageError("--home-assistant fills the lists of a grammar, so it cannot be used with --lm.")
        if not (home_token := os.environ.get(HOME_ASSISTANT_TOKEN_VARIABLE, "").strip()):
            raise UsageError(f"Set {HOME_ASSISTANT_TOKEN_VARIABLE} to an administrator's long-lived access token.")
        follower = HomeFollower(home_assistant_url, home_token)
        search_options["grammar"] = search_options["grammar"] or "assist"
    if token is not None and not token.strip():
        raise UsageError("The token is empty. Give a long random one, or none.")
    if not websocket and options.is_on_command_line("token"):
        raise UsageError("The Wyoming protocol cannot carry a token, so --token would protect nothing.")
    with ExitStack() as sockets:
        web_socket = sockets.enter_context(bind_tcp(*parse_host_port(websocket))) if websocket else None
        wyoming_socket = sockets.enter_context(bind_uri(wyoming)) if wyoming else None
        announced_address = get_announced_address(wyoming_socket.getsockname()) if zeroconf and wyoming_socket else None
        home = follower.load_initial_snapshot() if follower else None
        watcher = FileWatcher(options.list_search_files(search_options))  # before loading, so that no edit is missed
        loaded_model = malgwi.load(model)
        spotter = (
            malgwi.Spotter(loaded_model, keywords, threshold=threshold, lexicon=search_options["lexicon"])
            if keywords
            else None
        )
        service = RecognitionService(
            loaded_model,
            search_options,
            spotter,
            pause=pause,
            jobs=jobs,
            connections=connections,
            idle=idle,
            partials=partials,
            home=home,
        )
        if wyoming and not (service.recognizer or spotter):
            raise UsageError("This model has no default grammar, so --wyoming needs --grammar or --keywords.")
        if service.recognizer and not keywords:
            warn_if_no_grammar(loaded_model, search_options)
        service.warm_up()
        tune_gc_for_long_running()
        web_endpoint = wyoming_endpoint = None
        if websocket and web_socket:
            bind_host = parse_host_port(websocket)[0]
            web_endpoint = (
                create_websocket_app(service, token=token, hosts=[bind_host, *hosts], origins=origins),
                web_socket,
            )
        if wyoming_socket:
            wyoming_endpoint = build_info(service, Path(model).stem, languages), wyoming_socket
        reloader = Reloader(service, watcher, home)
        background_jobs = [partial(follower.follow_changes, reloader.apply_snapshot)] if follower else []
        background_jobs += [partial(announce_wyoming, *announced_address)] if announced_address else []

        def print_addresses() -> None:
            if web_socket:
                _print_address("WebSocket and HTTP", "ws", web_socket, None if token else "See --token.")
            if wyoming_socket:
                _print_address("Wyoming", "tcp", wyoming_socket, "Its protocol cannot carry a token.")

        run_servers(service, wyoming_endpoint, web_endpoint, reloader, background_jobs, print_addresses)


def _print_address(protocol_name: str, scheme: str, listener: socket.socket, no_auth_hint: str | None) -> None:
    from malgwi.serving.access_control import is_loopback
    from malgwi.serving.sockets import format_address

    if isinstance(bound_address := listener.getsockname(), str):
        print_message(f"{protocol_name}: unix://{bound_address}")
        return
    print_message(f"{protocol_name}: {scheme}://{format_address(listener)}")
    if no_auth_hint and not is_loopback(bound_address[0]):
        print_message(f"Anyone who can reach that address may use it. {no_auth_hint}")
