"""The command line's entry point: signals, errors and exit codes."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .. import __version__, progress
from ..errors import StageCrashed, UserError
from . import printing
from .commands import data, models, operations, training
from .commands.options import Folder

app = typer.Typer(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SECONDS_TO_LEAVE = 20


def _show_version(wanted: bool) -> None:
    if wanted:
        printing.show(__version__)
        raise typer.Exit


@app.callback()
def common(
    folder: Folder = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train lesion classifiers, and measure how they do at another hospital.

    Start with `lesionflow demo`, or with init, add and run on your own data.

    Research software, not a medical device.
    """


for _group in (data, training, models, operations):
    app.add_typer(_group.commands)


def _leave_soon(code: int) -> None:
    """Prefect would wait minutes for a server that has gone. The reaper ends any children."""
    deadline = threading.Timer(_SECONDS_TO_LEAVE, os._exit, [code])
    deadline.daemon = True
    deadline.start()


def _interrupt(*_: object) -> None:
    _leave_soon(130)
    raise KeyboardInterrupt


def main() -> None:
    # Imports make millions of objects that last, and the usual setting searches them over and over.
    gc.set_threshold(5000, 20, 50)
    atexit.register(gc.freeze)
    # Being asked to end cleans up as Ctrl-C does, even where the shell told us to ignore Ctrl-C.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and not (name == "SIGHUP" and signal.getsignal(signal.SIGHUP)):
            signal.signal(getattr(signal, name), _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="lesionflow")
    except SystemExit as leaving:
        sys.stdout.flush()
        _leave_soon(leaving.code if isinstance(leaving.code, int) else 0)
        raise
    except (UserError, OSError, StageCrashed) as error:
        if isinstance(error, UserError) and (path := os.environ.get(progress.ERROR_FILE_VARIABLE)):
            Path(path).write_text(str(error), "utf-8")
        else:
            print(printing.printable(f"Error: {error}"), file=sys.stderr)
        _leave_soon(code := 2 if isinstance(error, UserError) else 1)
        sys.exit(code)
