"""`malgwi studio`."""

import os
import secrets
import sys
from threading import Thread

import click

from malgwi.cli import options
from malgwi.cli.console import print_message
from malgwi.core.extras import require_extra

DEFAULT_PORT = 8642  # fixed, because browsers store the microphone permission and unsent recordings per origin
TOKEN_BYTES = 24


@click.command()
@click.argument("directory", default="recordings")
@click.option(
    "-m", "--model", metavar="MODEL", help="Initial model: en, en-accurate, ko or a file.  [default: the last, or en]"
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="N",
    help=f"0 selects a free port.  [default: {DEFAULT_PORT}]",
)
@click.option("--browser/--no-browser", default=True, help="Open the page.  [default: if there is a display]")
@options.jobs
def studio(directory: str, model: str | None, port: int, browser: bool, jobs: int | None) -> None:
    """Test phrases, record and train in the browser. Recordings are saved in DIRECTORY (default: recordings)."""
    with require_extra("serve", "malgwi studio"):
        from malgwi.serving.sockets import LOOPBACK, bind_tcp, format_address
        from malgwi.serving.studio.app import create_studio_app
        from malgwi.serving.studio.session import Studio
        from malgwi.serving.web import run_app

    with bind_tcp(LOOPBACK, port) as listener:
        token = secrets.token_urlsafe(TOKEN_BYTES)
        app = create_studio_app(Studio(directory, model, jobs), token)
        url = f"http://{format_address(listener)}/?token={token}"
        print_message(f"The studio is at {url} and keeps its recordings in {directory}. Ctrl-C stops it.")
        if browser and _has_display():
            import webbrowser

            Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # blocks for some browsers
        run_app(app, listener)


def _has_display() -> bool:
    """Whether a graphical display is available.

    Without one, `webbrowser` would start a text browser in this terminal.
    """
    return sys.platform in ("win32", "darwin") or not os.environ.keys().isdisjoint(("DISPLAY", "WAYLAND_DISPLAY"))
