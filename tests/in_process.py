"""The vidprep command, run in the test's own process to save the start of an interpreter."""

import gc
import logging
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from worker_reuse import clear_caches


def _restore_on_exit(stack):
    """Undo what the command's entry point changes in its process."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        stack.callback(signal.signal, number, signal.getsignal(number))
    logger = logging.getLogger("vidprep")
    stack.callback(logger.setLevel, logger.level)
    stack.enter_context(patch.multiple(logger, handlers=[], propagate=logger.propagate))
    stack.enter_context(patch.dict(os.environ))
    stack.callback(gc.set_threshold, *gc.get_threshold())
    stack.callback(gc.unfreeze)


def _capture(stack, file, descriptor, redirect):
    """Send a stream to a file, with what C libraries write to its descriptor."""
    original = os.dup(descriptor)
    stack.callback(os.close, original)
    stack.callback(os.dup2, original, descriptor)
    os.dup2(file.fileno(), descriptor)
    stack.enter_context(redirect(file))


def run_in_process(arguments, cwd=None):
    """Do what `python -m vidprep` does, and return what `subprocess.run` would."""
    clear_caches()
    with (
        tempfile.TemporaryFile("a+", 1, "utf-8") as stdout,
        tempfile.TemporaryFile("a+", 1, "utf-8", errors="backslashreplace") as stderr,
    ):
        with ExitStack() as stack:
            _restore_on_exit(stack)
            _capture(stack, stdout, 1, redirect_stdout)
            _capture(stack, stderr, 2, redirect_stderr)
            stack.enter_context(chdir(cwd or "."))
            stack.enter_context(patch.object(sys, "argv", ["vidprep", *arguments]))
            # pytest's hook would keep a thread's traceback out of stderr.
            stack.enter_context(patch.object(threading, "excepthook", threading.__excepthook__))
            status = 0
            try:
                runpy.run_module("vidprep", run_name="__main__")
            except SystemExit as stop:
                status = stop.code or 0
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())
