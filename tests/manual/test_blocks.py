"""The examples in the READMEs and the docs run as written."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import click
import pytest
import yaml
from pages import PAGES, ROOT, extract_code_blocks

import malgwi
from malgwi.audio import microphone
from malgwi.audio.io import read_audio
from malgwi.cli.commands import malgwi as program

# A shell line or Python block that matches a pattern is not run. Only its options or syntax are checked.
SKIP_REASONS = {
    r"^(pip|micromamba|export|source) |run\.py|\.ci/run|check_install": "sets up an environment, as CI itself does",
    r"--recipe neural": "trains for minutes; tests/training has a small run",
    r"^malgwi demo": "tests/cli runs it",
    r"^dask |--scheduler|malgwi\.cluster\(": "needs other machines; tests/cli has a cluster on loopback",
}
NON_CODE_LANGUAGES = ("text", "csv", "tsv", "mermaid")
BLOCKS = [block for page in PAGES for block in extract_code_blocks(page)]
DEFAULT_ADDRESS = "127.0.0.1:2700"


def should_run(code):
    return not any(re.search(pattern, code) for pattern in SKIP_REASONS)


def extract_commands(block):
    lines = block.code.replace("\\\n", " ").splitlines()
    if block.language == "console":
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [line for line in lines if line.strip() and not line.startswith("#")]


def split_command(line):
    """Return the arguments of a malgwi command line, and the redirection or pipe that follows them."""
    command, *rest = re.split(r" (?=[>|] )", line, maxsplit=1)
    return shlex.split(command, comments=True)[1:], "".join(rest)


def extract_expected_output(code):
    return re.findall(r"(?m)# (?:prints|출력:) (.*)$", code)


class PageRunner:
    """Runs one page's examples in order. Servers bind to a free loopback port, regardless of the page's address."""

    def __init__(self, cli, example_variables, capsys, servers):
        self._cli, self._globals, self._capsys, self._servers = cli, dict(example_variables), capsys, servers
        self._address = None

    def run_python(self, block):
        exec(compile(self._redirect_to_test_server(block.code), block.location, "exec"), self._globals)
        return self._capsys.readouterr().out

    def run_shell(self, line):
        if not line.startswith("malgwi "):
            return run_bash(self._redirect_to_test_server(line))
        arguments, redirection = split_command(line)
        if arguments[0] in ("serve", "studio"):
            return self._start_server(arguments)
        result = self._cli(*arguments)
        assert result.exit_code == 0, f"{line}\n{result.stderr}"
        return run_bash(f"cat {redirection}", result.stdout) if redirection else result.stdout

    def _redirect_to_test_server(self, code):
        """Replace DEFAULT_ADDRESS with the address of the server that this page started. Fails on any other host."""
        hosts = set(re.findall(r"\w://([^/\s\"']+)", code))
        assert hosts <= ({DEFAULT_ADDRESS} if self._address else set()), (
            "The page calls a server that it has not started."
        )
        return code.replace(DEFAULT_ADDRESS, self._address or "")

    def _start_server(self, arguments):
        # If an option is repeated, its last value applies.
        if arguments[0] == "studio":
            port_arguments = ["--port", "0", "--no-browser"]
        else:
            port_arguments = ["--websocket", "0", *(["--wyoming", "0"] if "--wyoming" in arguments else [])]
        command = [sys.executable, "-m", "malgwi", *arguments, *port_arguments]
        server = self._servers.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8"))
        self._servers.callback(server.kill)
        stderr_text = ""
        while not (address := re.search(r"://(127\.0\.0\.1:\d+)", stderr_text)):
            line = server.stderr.readline()
            assert line, stderr_text
            stderr_text += line
        self._address = address[1]
        return ""


def run_bash(line, stdin=""):
    preamble = f'malgwi() {{ {shlex.quote(sys.executable)} -m malgwi "$@"; }}; no_proxy="*"; export no_proxy\n'
    command = ["bash", "-eo", "pipefail", "-c", preamble + line]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


@pytest.fixture
def page_runner(cli, example_directory, example_globals, capsys, monkeypatch):
    monkeypatch.setattr(
        microphone, "stream_microphone", lambda _device: iter([read_audio(ROOT / "examples/lights.wav")])
    )
    with ExitStack() as servers:
        yield PageRunner(cli, example_globals, capsys, servers)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if {"sh", "python"} & {b.language for b in extract_code_blocks(page)}]
)
def test_examples_run_in_page_order(page, page_runner):
    for block in extract_code_blocks(page):
        if block.title:
            Path(block.title).write_text(block.code, "utf-8")
        if block.language == "python" and should_run(block.code):
            output = page_runner.run_python(block)
            assert all(expected in output for expected in extract_expected_output(block.code)), (
                f"{block.location}: {output}"
            )
        for line in filter(should_run, extract_commands(block)) if block.language == "sh" else ():
            output = page_runner.run_shell(line)
            assert all(expected in output for expected in extract_expected_output(line)), f"{block.location}: {output}"


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.location)
def test_block_is_well_formed_in_its_language(block):
    if block.language == "python":
        compile(block.code, block.location, "exec")
    elif block.language == "json":
        json.loads(block.code.replace(", …", "").replace("…", ""))
    elif block.language == "yaml":
        yaml.safe_load(block.code)
    elif block.language == "jsgf":
        malgwi.parse_grammar(block.code)
    elif block.language in ("sh", "console"):
        for arguments, _ in (split_command(line) for line in extract_commands(block) if line.startswith("malgwi ")):
            if arguments != ["--version"]:
                command = program.commands[arguments[0]]
                command.make_parser(click.Context(command)).parse_args(arguments[1:])
    else:
        assert block.language in NON_CODE_LANGUAGES, "Name the block's language; see CONTRIBUTING.md."


def test_every_skip_pattern_matches_an_example():
    code = "\n".join(block.code for block in BLOCKS if block.language in ("sh", "python"))
    assert [pattern for pattern in SKIP_REASONS if not re.search(pattern, code, re.MULTILINE)] == []
