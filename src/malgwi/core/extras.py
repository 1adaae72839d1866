"""Optional dependencies."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from malgwi.core.errors import UsageError


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of `extra`.

    A missing module raises a `UsageError` that names `feature` and the install command.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{feature} needs {error.name}. {format_install_hint(extra)}") from None


def format_install_hint(extra: str) -> str:
    """A sentence that ends with the command to install `extra` for the running interpreter.

    It lists the extra's packages: malgwi is not on PyPI, so `malgwi[extra]` could install an unrelated package.
    """
    from importlib import metadata

    distribution = next(iter(metadata.distributions(name="malgwi")), None)
    requirements = (distribution and distribution.requires) or ()
    matches = (re.fullmatch(rf"(.+?) *; *extra == .{extra}.", requirement) for requirement in requirements)
    packages = " ".join(f'"{match[1]}"' for match in matches if match)
    if not (distribution and packages):  # running from a source tree, or the installed metadata is stale
        return f'Install the extra {extra}, in the clone, with: pip install ".[{extra}]"'
    python = shlex.quote(sys.executable) if os.name == "posix" else f'"{sys.executable}"'
    is_uv_install = (distribution.read_text("INSTALLER") or "").strip() == "uv"  # uv environments have no pip
    install_command = f"uv pip install --python {python}" if is_uv_install else f"{python} -m pip install"
    return f"Install the extra {extra} with: {install_command} {packages}"
