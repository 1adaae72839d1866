"""Helpers for the studio's browser tests."""

import os
import re
import subprocess
import sys

import malgwi


class Server:
    """`malgwi studio` in a subprocess. A restart reuses the port."""

    def __init__(self, directory, model):
        self.directory, self.model, self.port, self.environment = directory, model, "0", {}
        self._process = None

    def start(self, setup_code=""):
        """`setup_code` runs in the server's process before the command."""
        program = f"{setup_code}\nimport runpy; runpy.run_module('malgwi', run_name='__main__')"
        options = ["--no-browser", "--jobs", "1", "--port", self.port, *(["-m", self.model] if self.model else [])]
        command = [sys.executable, "-c", program, "studio", self.directory, *options]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | self.environment)
        line = self._process.stderr.readline()
        match = re.search(r"(http://127\.0\.0\.1:(\d+)/)\?token=[\w-]{32}", line)
        assert match, line
        self.url, self.origin, self.port = match.group(0, 1, 2)

    def crash(self):
        if self._process and self._process.returncode is None:
            self._process.kill()
            assert "Traceback" not in self._process.communicate()[1]


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def upload_files(page, name, *contents, suffix="wav"):
    """The files are named 0.wav, 1.wav and so on."""
    with page.expect_file_chooser() as chooser_info:
        get_button(page, name).click()
    chooser_info.value.set_files(
        [
            {"name": f"{index}.{suffix}", "mimeType": "audio/*", "buffer": content}
            for index, content in enumerate(contents)
        ]
    )


def download_model(page):
    """Return the file name and the model."""
    with page.expect_download() as download_info:
        page.click("#download")
    return download_info.value.suggested_filename, malgwi.load(download_info.value.path())
