"""Create .venv if necessary, then run malgwi or its tests.

    python3 run.py demo         or any other malgwi command
    python3 run.py test         pytest's arguments may follow

.venv has the Python version of .python-version, whichever version runs this script.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
INTERPRETER = "Scripts/python.exe" if os.name == "nt" else "bin/python"  # relative to a virtual environment
PYTHON = VENV / INTERPRETER
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def run_setup_step(*command, failure_message):
    """Run `command` with its output on standard error, since standard output is for malgwi's results."""
    if subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr) != 0:
        sys.exit(failure_message)


def has_required_version(python):
    """Whether `python` is an interpreter of PYTHON_VERSION that starts. A pyenv shim can exist and still fail."""
    if not python or not Path(python).exists():
        return False
    version = subprocess.run([python, "--version"], cwd=ROOT, capture_output=True, text=True).stdout
    return version.startswith(f"Python {PYTHON_VERSION}.")


def create_venv(python, directory):
    message = f"{python} could not create {directory}. On Debian or Ubuntu: apt install python3-venv"
    run_setup_step(python, "-m", "venv", "--clear", directory, failure_message=message)


def create_project_venv():
    """Use an interpreter on PATH. Without one, uv finds PYTHON_VERSION elsewhere or downloads it."""
    for python in (sys.executable, shutil.which(f"python{PYTHON_VERSION}")):
        if has_required_version(python):
            create_venv(python, VENV)
            return
    message = f"Python {PYTHON_VERSION} was not found and could not be downloaded. Install it, and run this again."
    with tempfile.TemporaryDirectory() as directory:
        create_venv(sys.executable, directory)
        bootstrap_python = Path(directory) / INTERPRETER
        run_setup_step(bootstrap_python, *PIP_INSTALL, "uv", failure_message=message)
        uv_arguments = ("venv", "--quiet", "--clear", "--seed", "--python", PYTHON_VERSION, VENV)
        run_setup_step(bootstrap_python, "-m", "uv", *uv_arguments, failure_message=message)


def install_project(for_tests):
    """Do nothing if this pyproject.toml has been installed from this directory already."""
    inputs = os.fsencode(ROOT) + PYTHON_VERSION.encode() + (ROOT / "pyproject.toml").read_bytes()
    expected_stamp = hashlib.sha256(inputs).hexdigest() + (" dev" if for_tests else "")
    stamp_file = VENV / "installed.txt"
    if stamp_file.exists() and PYTHON.exists() and stamp_file.read_text().startswith(expected_stamp):
        return
    duration = "some minutes, since the tests need PyTorch" if for_tests else "a minute"
    print(f"Installing into {VENV}. This takes {duration}, the first time only.", file=sys.stderr, flush=True)
    if not (has_required_version(PYTHON) and any(PYTHON.parent.glob("pip*"))):
        create_project_venv()
    project = ".[dev]" if for_tests else ".[microphone,serve]"
    message = "The installation failed; pip's message is above."
    run_setup_step(PYTHON, *PIP_INSTALL, "--editable", project, failure_message=message)
    stamp_file.write_text(expected_stamp)


def main(arguments):
    for_tests = arguments[:1] == ["test"]
    install_project(for_tests)
    if for_tests:
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "malgwi", *(arguments or ["--help"])])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
