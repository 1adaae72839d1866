import json
import runpy
import shlex
import subprocess
from importlib.metadata import version

import yaml
from pages import ROOT

from malgwi.cli.serve import serve


def test_assembled_addon_contains_every_path_that_its_dockerfile_copies(tmp_path):
    subprocess.run(["sh", ROOT / "deploy/addon/assemble.sh", addon_directory := tmp_path / "addon"], check=True)
    lines = (addon_directory / "Dockerfile").read_text().splitlines()
    sources = [
        path for line in lines if line.startswith("COPY") and "--from" not in line for path in shlex.split(line)[1:-1]
    ]
    assert "deploy/start_addon.py" in sources
    assert [path for path in sources if not (addon_directory / path).exists()] == []
    assert yaml.safe_load((addon_directory / "config.yaml").read_text())["version"] == version("malgwi")


def test_addon_options_become_valid_serve_arguments(tmp_path):
    options = yaml.safe_load((ROOT / "deploy/addon/config.yaml").read_text())["options"] | {"fallback": True}
    (options_path := tmp_path / "options.json").write_text(json.dumps(options))
    (tmp_path / "sentences.yaml").touch()
    command = runpy.run_path(ROOT / "deploy/addon/start_addon.py")["build_command"](options_path, tmp_path)
    parameters = serve.make_context("serve", command[2:]).params
    assert (parameters["model"], parameters["fallback"], parameters["grammar"]) == ("en", True, ("assist", tmp_path))
