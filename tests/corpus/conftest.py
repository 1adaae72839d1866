import io

import pytest
import soundfile


@pytest.fixture
def write_tree(tmp_path, monkeypatch):
    """A function that writes {name: content} files into an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write_files


@pytest.fixture(scope="session")
def wav_bytes():
    """Two seconds at 8 kHz: the first at a quarter of full scale, the second at a half."""
    file = io.BytesIO()
    soundfile.write(file, [0.25] * 8000 + [0.5] * 8000, 8000, format="WAV")
    return file.getvalue()
