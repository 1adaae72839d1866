"""Click options of the batch commands. Apart from `batch`, which imports NumPy."""

import click

from malgwi.core.errors import UsageError


def _parse_channel_option(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    from malgwi.audio.channels import parse_channel

    try:
        return parse_channel(text)
    except ValueError as cause:
        raise UsageError(f"--{cause}") from None


channel = click.option(
    "--channel",
    metavar="N",
    callback=_parse_channel_option,
    help="Use only this channel: 0 or left, 1 or right.  [default: a mix of all]",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace annotation or subtitle files with other content.")
