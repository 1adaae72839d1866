"""A version string with a source hash, which distinguishes installations that have the same version number."""

import hashlib
import sys
from importlib import metadata
from pathlib import Path


def _compute_code_digest() -> str:
    hasher = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        hasher.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return hasher.hexdigest()[:12]


def _get_package_version() -> str:
    try:
        return metadata.version("malgwi")
    except metadata.PackageNotFoundError:
        return "uninstalled"


CODE_VERSION = (
    f"malgwi {_get_package_version()} (code {_compute_code_digest()}) "
    f"on Python {sys.version_info.major}.{sys.version_info.minor}"
)
