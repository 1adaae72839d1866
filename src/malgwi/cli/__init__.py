"""The command-line interface. Contains only argument parsing and output formatting."""

import errno
import gc
import os
import sys

EXIT_INTERRUPTED = 130  # the shell's exit status for SIGINT: 128 + 2
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    # Must be set before NumPy is imported: --jobs sets the thread count, and an idle BLAS pool would busy-wait.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Importing Numba allocates about 500,000 long-lived objects, so collect less often.
    gc.set_threshold(200_000, 20, 100)
    try:
        _run_command()
    except KeyboardInterrupt:  # during imports, before the command group handles it
        sys.exit(EXIT_INTERRUPTED)
    except MemoryError:
        sys.exit("Out of memory. Lower --jobs, or split long recordings.")
    except BrokenPipeError:
        _discard_stdout()
        sys.exit(1)
    except OSError as cause:
        if cause.errno not in DISK_FULL_ERRORS:
            raise
        _discard_stdout()
        # Output files raise MalgwiError, so an error without a file name is from standard output.
        sys.exit(f"{cause.filename or 'standard output'}: cannot be written: {cause.strerror}.")
    finally:
        gc.freeze()  # skips the final collection at interpreter exit


def _run_command() -> None:
    from malgwi.cli.commands import malgwi

    try:
        malgwi()
    finally:
        if sys.stdout:
            sys.stdout.flush()  # at interpreter exit, a failure could not be handled


def _discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at interpreter exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
