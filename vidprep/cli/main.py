"""The entry point, which registers commands, handles signals and sets the exit status."""

import gc
import os
import signal
import sys
import time
from importlib import import_module
from typing import Annotated

import typer

from vidprep import settings
from vidprep.cli.flags import GroupedCommand
from vidprep.cli.terminal import log, start_logging
from vidprep.cli.verify import with_default_model
from vidprep.errors import StorageError, UsageError, VidprepError, is_refusal
from vidprep.version import __version__
from vidprep.workers.limits import SINGLE_THREADED

_COMMANDS = "scan compress status verify bench doctor tune report remap pack prune demo"
_CLEAN_UP_SECONDS = 2

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name in _COMMANDS.split():
    app.command(_name, cls=GroupedCommand)(import_module(f"vidprep.cli.{_name}").command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"vidprep {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Re-encode a video corpus once, frame-exact, so that training stops paying for decoding.

    \b
    Examples:
      vidprep scan dataset/        # what is in it, and what would compressing take?
      vidprep compress dataset/    # writes dataset_compressed/
      vidprep verify               # are the frames still equivalent?
      vidprep bench                # how much faster does it read?

    \b
    Exit status: 0 success, 1 a check or too many videos failed, 2 wrong usage,
    3 the storage failed, 128+N signal N.
    """


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _stop_on_signals() -> None:
    first: float | None = None

    def stop(number: int, _: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            raise _Signalled(number)
        # Schedulers often send a signal twice, which must not cut the clean-up short.
        if time.monotonic() - first > _CLEAN_UP_SECONDS:
            os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, stop)


def _exit_stopped(stopped: _Signalled) -> None:
    log(f"stopped by {signal.Signals(stopped.number).name}; finished work is kept")
    sys.exit(128 + stopped.number)


def _exit_status(error: Exception) -> int:
    if isinstance(error, StorageError | OSError) and not is_refusal(error):
        return 3
    return 2 if isinstance(error, UsageError) else 1


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # Names in flags are UTF-8 too, whatever the locale.
        os.execv(
            sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "vidprep", *sys.argv[1:]]
        )
    os.environ.update(SINGLE_THREADED)
    gc.set_threshold(50_000)  # By default it would walk the heap again and again during imports.
    settings.names_flags = True
    start_logging()
    try:
        _stop_on_signals()
        app(with_default_model(sys.argv[1:]), prog_name="vidprep")
    except _Signalled as stopped:
        _exit_stopped(stopped)
    except (VidprepError, OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not is_refusal(error):
            if isinstance(error.__context__, _Signalled):  # A signal came while a lock was held.
                _exit_stopped(error.__context__)
            raise
        log(f"error: {error}")
        sys.exit(_exit_status(error))
    finally:
        settings.names_flags = False
        gc.freeze()  # Nothing is gained by collecting on the way out.
