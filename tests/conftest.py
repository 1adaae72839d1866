import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from hypothesis import settings

import malgwi
from malgwi.cli.commands import malgwi as command

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A background job inherits an ignored SIGINT, and so would the subprocesses that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _fail_skipped_test_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skipped_test_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skipped_test_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    os.environ["MALGWI_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def corpora():
    """The root directory of the speech corpora."""
    directory = Path(os.environ.get("MALGWI_CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
    if not directory.is_dir():
        pytest.skip(f"no corpora at {directory}; set MALGWI_CORPORA")
    return directory.resolve()


@pytest.fixture(scope="session")
def digits_model(corpora):
    """A whole-word model: 30 recordings of each English digit, by six speakers, at 8 kHz."""
    return malgwi.train(malgwi.read_data([corpora / "fsdd/train.tsv"])[::9], recipe="words", jobs=1)


@pytest.fixture(scope="session")
def an4_model(corpora):
    """An English triphone model, trained with the AN4 lexicon."""
    return malgwi.train(corpora / "an4/train.tsv", recipe="phones", lexicon=corpora / "an4/lexicon.txt", jobs=1)


@pytest.fixture(scope="session")
def korean_model(corpora):
    """A Korean triphone model, trained on every fifth recording: 20 minutes by 28 speakers."""
    return malgwi.train(malgwi.read_data([corpora / "pansori/train.tsv"])[::5], recipe="phones", jobs=1)


def _save_model(model, tmp_path_factory, name):
    path = tmp_path_factory.mktemp("models") / name
    model.save(path)
    return path


@pytest.fixture(scope="session")
def digits_model_file(digits_model, tmp_path_factory):
    return _save_model(digits_model, tmp_path_factory, "digits.malgwi")


@pytest.fixture(scope="session")
def an4_model_file(an4_model, tmp_path_factory):
    return _save_model(an4_model, tmp_path_factory, "an4.malgwi")


@pytest.fixture(scope="session")
def korean_model_file(korean_model, tmp_path_factory):
    return _save_model(korean_model, tmp_path_factory, "korean.malgwi")


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def cli():
    """`cli("info", path, stdin=b"")` runs the command in this process. An uncaught exception fails the test."""

    def invoke_cli(*arguments, stdin=None):
        result = CliRunner().invoke(command, [str(argument) for argument in arguments], stdin, catch_exceptions=False)
        return CliResult(result.exit_code, result.stdout, result.stderr)

    return invoke_cli
