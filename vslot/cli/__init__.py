"""The command line, one command per module. Only click and the settings are imported at startup."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Sequence
from threading import Event
from typing import NoReturn

import click

from vslot.cli import (
    batch,
    cache,
    edit,
    evaluate,
    export,
    extract,
    render,
    review,
    saliency,
    segment,
    track,
    train,
)
from vslot.cli.command import format_examples
from vslot.errors import VslotError

INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT
MALLOC_OPTIONS = {-2: 64 << 20, -3: 32 << 20}  # M_TOP_PAD and M_MMAP_THRESHOLD


@click.group(
    commands=[
        module.command
        for module in (
            segment,
            batch,
            review,
            edit,
            render,
            export,
            track,
            extract,
            saliency,
            train,
            evaluate,
            cache,
        )
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=format_examples(
        "vslot segment clip.mp4 -o run", "vslot render run -o boxes.gif --boxes", "vslot segment --help"
    ),
)
@click.version_option(package_name="vslot", message="vslot %(version)s")
def cli() -> None:
    """Find, segment and track the objects in a video, with no labels, prompts or text."""


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. Every user error is reported in one line."""
    gc.set_threshold(200_000)  # importing torch creates a million long-lived objects
    succeeded = Event()
    if args is None:  # running as the vslot executable
        atexit.register(_exit_without_teardown, succeeded)
        # vslot parallelizes its own work, and these libraries' idle threads would busy-wait.
        for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(name, "1")
        _retain_freed_memory()
    try:
        cli.main(args, prog_name="vslot", standalone_mode=False)
        succeeded.set()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except click.Abort:
        _exit_with_error("interrupted", INTERRUPTED_EXIT_STATUS)
    except VslotError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _exit_with_error("out of memory")


def _retain_freed_memory() -> None:
    """glibc would return each frame's arrays to the kernel, and fault their pages in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for parameter, byte_count in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(parameter, byte_count)


def _exit_without_teardown(succeeded: Event) -> None:
    """Exit after the libraries' atexit handlers, skipping interpreter teardown, which is slow with torch."""
    if succeeded.is_set():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    click.echo("Error: " + " ".join(message.splitlines()), err=True)
    sys.exit(status)
