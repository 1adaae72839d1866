"""The add-on's entry point: converts the Supervisor's options to a `malgwi serve` command."""

import json
import os
from pathlib import Path

OPTIONS_PATH, CONFIG_DIRECTORY = Path("/data/options.json"), Path("/config")
SUPERVISOR_URL = "ws://supervisor/core/websocket"


def build_command(options_path: Path, config_directory: Path) -> list[str]:
    options = json.loads(options_path.read_bytes())
    command = ["malgwi", "serve", "-m", options["model"], "--wyoming", "tcp://0.0.0.0:10300"]
    command += ["--home-assistant", SUPERVISOR_URL, "--grammar", "assist"]
    if any(config_directory.rglob("*.yaml")):
        command += ["--grammar", str(config_directory)]
    if (keywords_path := config_directory / "wake-words.txt").is_file():
        command += ["--keywords", str(keywords_path)]
    return [*command, "--fallback"] if options["fallback"] else command


if __name__ == "__main__":
    os.environ["MALGWI_HOME_ASSISTANT_TOKEN"] = os.environ["SUPERVISOR_TOKEN"]
    os.execvp("malgwi", build_command(OPTIONS_PATH, CONFIG_DIRECTORY))
