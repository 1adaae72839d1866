"""scripts/check_install.py also runs the install command, in a real installation."""

import shlex
import sys

import pytest

from malgwi.core.errors import UsageError
from malgwi.core.extras import format_install_hint, require_extra

METADATA = """Name: malgwi
Requires-Dist: numpy>=2
Requires-Dist: starlette>=0.46; extra == 'all'
Requires-Dist: starlette>=0.46; extra == 'serve'
Requires-Dist: uvicorn[standard]>=0.35; extra == "serve"
"""
PYTHON = "/my projects/bin/python"


@pytest.fixture
def dist_info(tmp_path, monkeypatch):
    (directory := tmp_path / "malgwi-1.dist-info").mkdir()
    (directory / "METADATA").write_text(METADATA)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executable", PYTHON)
    return directory


@pytest.mark.parametrize(
    ("installer", "command_prefix"),
    [("pip", [PYTHON, "-m", "pip", "install"]), ("uv", ["uv", "pip", "install", "--python", PYTHON])],
)
def test_install_command_names_interpreter_and_extra_packages(dist_info, installer, command_prefix):
    (dist_info / "INSTALLER").write_text(installer + "\n")
    with pytest.raises(UsageError, match="This needs no_such_package") as error, require_extra("serve", "This"):
        import no_such_package  # noqa: F401
    command = str(error.value).partition("with: ")[2]
    assert shlex.split(command) == [*command_prefix, "starlette>=0.46", "uvicorn[standard]>=0.35"]


def test_unknown_extra_suggests_installing_from_clone(dist_info):
    assert format_install_hint("media").endswith('pip install ".[media]"')
