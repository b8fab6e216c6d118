"""The command line: one file for each command. Heavy imports wait until a command runs, so that --help is quick."""

import io
import os
import sys
import threading
import traceback
from typing import Any

import click

from groundling import __version__
from groundling.cli.calibrate import calibrate
from groundling.cli.candidates import candidates
from groundling.cli.check import check
from groundling.cli.download import download
from groundling.cli.evaluate import evaluate
from groundling.cli.judge import judge
from groundling.cli.serve import serve
from groundling.cli.terminal import printable
from groundling.cli.train import train
from groundling.errors import GroundlingError

_INTERRUPTED = 130


class _Commands(click.Group):
    """Exit status 1 means a hallucination, so no failure may end in it, as Python's and click's own do."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
            sys.exit(141)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            sys.exit(_INTERRUPTED)
        except (GroundlingError, OSError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
        except Exception:
            traceback.print_exc()
        sys.exit(2)


@click.group(
    cls=_Commands,
    commands=[check, judge, download, evaluate, calibrate, candidates, train, serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="groundling")
def main() -> None:
    """Find the words that an LLM made up."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe would get the locale's encoding, which may not hold the text
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def run() -> None:
    """`main`, as a whole process."""
    try:
        main(prog_name="groundling")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED and sum(not thread.daemon for thread in threading.enumerate()) > 1:
            os._exit(_INTERRUPTED)  # every file is closed by now, and a clean exit would wait for requests under way
        raise
