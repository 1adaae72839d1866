"""Install malgwi into a clean environment, and test it with the installation and working directory read-only.

python scripts/check_install.py [--source wheel|git] [--python PYTHON] [--lowest] [--keep DIRECTORY]

Requires only the standard library and a POSIX system. Root ignores file permissions, so as root it runs malgwi as
`nobody`.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

ROOT = Path(__file__).resolve().parents[1]
NOBODY_UID = 65534
TIMEOUT_SECONDS = 300
EXPECTED_SLOT_VALUES = {"power": "on", "room": "kitchen"}


def check_condition(description: str, condition: object, actual: object = "") -> None:
    if not condition:
        sys.exit(f"Failed: {description}\n{actual}")
    print(f"ok: {description}", flush=True)


def build_lowest_constraints() -> str:
    """Return pip constraints that pin each direct dependency to the oldest version that pyproject.toml allows."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    dependencies = [*project["dependencies"], *project["optional-dependencies"]["serve"]]
    return "".join(f"{dependency.replace('>=', '==')}\n" for dependency in dependencies)


class Installation:
    def __init__(self, directory: Path, python: str, lowest: bool) -> None:
        self.venv, self.work_directory, self.home_directory = directory / "venv", directory / "work", directory / "home"
        self._pip_environment = {}
        if lowest:
            (constraints := directory / "lowest.txt").write_text(build_lowest_constraints())
            self._pip_environment = {"PIP_CONSTRAINT": str(constraints)}
        subprocess.run([python, "-m", "venv", self.venv], check=True)
        shutil.copytree(ROOT / "examples", self.work_directory, copy_function=shutil.copyfile)
        self.home_directory.mkdir()
        self._user_kwargs = {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []} if os.getuid() == 0 else {}
        if self._user_kwargs:
            directory.chmod(0o755)
            os.chown(self.home_directory, NOBODY_UID, NOBODY_UID)

    def run_installer(self, command: str) -> None:
        self.set_writable(True)
        subprocess.run(command, shell=True, check=True, env=os.environ | self._pip_environment | {"PIP_QUIET": "1"})
        self.set_writable(False)

    def set_writable(self, writable: bool) -> None:
        for directory in (self.venv, self.work_directory):
            for name, _, _ in os.walk(directory):
                Path(name).chmod(0o755 if writable else 0o555)

    def start_command(self, *arguments: object) -> subprocess.Popen:
        """Start malgwi without this shell's Python environment variables, in an ASCII locale."""
        inherited_environment = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
        return subprocess.Popen(
            [self.venv / "bin/malgwi", *map(str, arguments)],
            cwd=self.work_directory,
            env=inherited_environment
            | {"HOME": str(self.home_directory), "PATH": os.defpath, "LC_ALL": "C", "HF_HUB_OFFLINE": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **self._user_kwargs,
        )

    def run_command(self, *arguments: object, expected_status: int = 0) -> tuple[str, str]:
        with self.start_command(*arguments) as process:
            stdout, stderr = process.communicate()
        is_clean = process.returncode == expected_status and not re.search("Traceback|Warning", stderr)
        check_condition(f"malgwi {arguments[0]} exits with status {expected_status}", is_clean, stderr)
        return stdout, stderr

    @contextmanager
    def start_server(self, *arguments: object, port_count: int = 1) -> Iterator[list[SplitResult]]:
        """Start a server, and yield the `port_count` loopback URLs that it logs."""
        with self.start_command(*arguments) as server:
            try:
                stderr = ""
                while len(urls := re.findall(r"\w+://127\.0\.0\.1:\d+(?:/\S*)?", stderr)) < port_count and (
                    line := server.stderr.readline()
                ):
                    stderr += line
                check_condition(f"malgwi {arguments[0]} starts", len(urls) == port_count, stderr)
                yield [urlsplit(url) for url in urls]
            finally:
                server.kill()


def send_request(port: int, path: str, body: bytes | None = None) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("POST" if body else "GET", path, body)
        return connection.getresponse().read()


def build_requirement(source: str, python: Path, directory: Path) -> str:
    if source == "git":  # HEAD, without uncommitted changes
        commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
        return f"git+{ROOT.as_uri()}@{commit}"
    subprocess.run([python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", directory, ROOT], check=True)
    return str(next(directory.glob("malgwi-*.whl")))


def check_recognition(installation: Installation) -> None:
    arguments = ("recognize", "--grammar", "home.jsgf", "--format", "json", "lights.wav", "rain.wav")
    command_result, out_of_grammar_result = map(json.loads, installation.run_command(*arguments)[0].splitlines())
    check_condition(
        "a command is accepted, and other speech is not",
        (command_result["values"], out_of_grammar_result["text"]) == (EXPECTED_SLOT_VALUES, ""),
    )
    check_condition("compiled kernels are cached", "Compiling" not in installation.run_command(*arguments)[1])
    check_condition("Korean is pronounced", "궁물" in installation.run_command("pronounce", "국물")[0])


def check_training(installation: Installation) -> None:
    audio_directory = next(installation.venv.glob("lib/*/site-packages/malgwi/cli/demo_audio"))
    model, report = installation.home_directory / "numerals.malgwi", installation.home_directory / "report.html"
    error_message = installation.run_command(
        "train", audio_directory / "train.tsv", "-o", "here.malgwi", expected_status=1
    )[1]
    check_condition("the working directory is read-only", "cannot be written" in error_message, error_message)
    installation.run_command("train", audio_directory / "train.tsv", "-o", model, "--jobs", 1)
    metrics_json = installation.run_command(
        "evaluate", "-m", model, audio_directory / "test.tsv", "--report", report, "--format", "json"
    )[0]
    accuracy = json.loads(metrics_json)["accuracy"]
    check_condition("a trained model recognizes held-out speakers", accuracy > 0.85 and report.exists(), accuracy)
    textgrid = installation.run_command(
        "recognize", "-m", model, audio_directory / "m3_3.opus", "--accept", 0, "--format", "textgrid"
    )[0]
    check_condition("a TextGrid is written", "삼" in textgrid, textgrid)


def check_serving(installation: Installation) -> None:
    error_message = installation.run_command("serve", expected_status=2)[1]
    check_condition(
        "the error for a missing extra gives the install command", "pip install" in error_message, error_message
    )
    installation.run_installer(error_message.partition("with: ")[2])
    with installation.start_server(
        "serve", "--grammar", "home.jsgf", "--websocket", 0, "--wyoming", 0, port_count=2
    ) as (http_url, wyoming_url):
        reply = send_request(http_url.port, "/recognize", (installation.work_directory / "lights.wav").read_bytes())
        check_condition(
            "after that command, the server recognizes speech",
            json.loads(reply)["values"] == EXPECTED_SLOT_VALUES,
            reply,
        )
        with socket.create_connection(("127.0.0.1", wyoming_url.port), TIMEOUT_SECONDS) as client:
            client.sendall(b'{"type": "describe"}\n')
            reply = client.makefile("rb").readline()
        check_condition("the Wyoming server answers describe with info", json.loads(reply)["type"] == "info", reply)
    with installation.start_server("studio", installation.home_directory / "takes", "--port", 0, "--no-browser") as (
        url,
    ):
        check_condition("the studio serves its page", b"main.js" in send_request(url.port, f"/?{url.query}"))
        state = json.loads(send_request(url.port, f"/api/state?{url.query}"))
        check_condition("the studio accepts the token of its URL", state.get("selected") == "en", state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", choices=("wheel", "git"), default="wheel")
    parser.add_argument(
        "--python", default=sys.executable, help="Python interpreter. As root, it must be executable by any user."
    )
    parser.add_argument("--lowest", action="store_true", help="Install the oldest allowed dependency versions.")
    parser.add_argument("--keep", metavar="DIRECTORY", help="Work in this new directory, and keep it afterward.")
    options = parser.parse_args()
    os.umask(0o022)  # another user must be able to read what is installed
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as name:
        (directory := Path(name).resolve()).mkdir(exist_ok=True)
        installation = Installation(directory, options.python, options.lowest)
        python = installation.venv / "bin/python"
        try:
            installation.run_installer(
                shlex.join([str(python), "-m", "pip", "install", build_requirement(options.source, python, directory)])
            )
            for check in (check_recognition, check_training, check_serving):
                check(installation)
        finally:
            installation.set_writable(True)


if __name__ == "__main__":
    main()
