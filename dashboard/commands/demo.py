"""demo remove, and what `serve --demo` adds."""

import contextlib
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click
from django.conf import settings

from dashboard import logs
from dashboard.commands.startup import open_installation, storage_errors
from tasks_app.rules.roles import COMMAND_LINE

if TYPE_CHECKING:
    from dashboard.processes.children import Child


@click.group()
def demo() -> None:
    """Remove the sample data of `serve --demo`."""


@demo.command()
def remove() -> None:
    """Delete the demo's providers, profiles and tasks."""
    open_installation()
    from tasks_app.sandbox import setup
    from tasks_app.storage import blobs

    if setup.demo_providers().exists():
        click.echo(f"Removed the demo and its {setup.remove(COMMAND_LINE)} tasks.")
        with storage_errors("Its files are left for Longwatch to delete when it runs"):
            while blobs.delete_some():
                pass
    else:
        click.echo("There is no demo data.")


def prepare_demo() -> Callable[[], "Child"]:
    """The supervisor holds the port, so it is the sandbox's for as long as any process that was told of it runs."""
    from dashboard.processes.children import Child
    from tasks_app.sandbox import setup, stream

    listener = _listen(setup.last_port())
    settings.SANDBOX_URL = os.environ["LONGWATCH_SANDBOX_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    setup.install(settings.SANDBOX_URL)
    logs.announce("demo_started", f"The demo is sending sample tasks to its sandbox at {settings.SANDBOX_URL}.")
    descriptor, until = listener.detach(), stream.tasks_sent() + stream.TASKS_A_RUN
    return partial(Child, "demo", "dashboard.processes.demo", str(descriptor), str(until), descriptors=[descriptor])


def pause_demo() -> None:
    from tasks_app.sandbox import setup

    setup.pause()


def _listen(preferred_port: int) -> socket.socket:
    with contextlib.suppress(OSError):
        return socket.create_server(("127.0.0.1", preferred_port))
    return socket.create_server(("127.0.0.1", 0))
