"""The `malgwi` command and its subcommands."""

import click

from malgwi.cli.adapt import adapt
from malgwi.cli.align import align
from malgwi.cli.calibrate import calibrate
from malgwi.cli.console import CommandGroup
from malgwi.cli.demo import demo
from malgwi.cli.evaluate import evaluate
from malgwi.cli.features import features
from malgwi.cli.info import info
from malgwi.cli.listen import listen
from malgwi.cli.pronounce import pronounce
from malgwi.cli.recognize import recognize
from malgwi.cli.serve import serve
from malgwi.cli.spot import spot
from malgwi.cli.studio import studio
from malgwi.cli.train import train
from malgwi.cli.transcribe import transcribe


@click.group(
    cls=CommandGroup,
    commands=[
        *(demo, recognize, transcribe, spot, listen, serve, studio),
        *(train, adapt, calibrate, evaluate, align, pronounce, features, info),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="malgwi", message="%(package)s %(version)s")
def malgwi() -> None:
    """Offline speech recognition for voice commands, keywords and narrow domains, in Korean and English.

    INPUT is an audio file, a directory of audio files, - for standard input, or any DATA. DATA is transcribed
    recordings: a directory for each phrase, a table with the columns path and text, text files beside the audio, or a
    Kaldi data directory.

    To begin, write a few phrases into a file, one on each line, and run: malgwi listen --grammar FILE
    """
