"""demo remove, and what `serve --demo` adds."""

import contextlib
import os
import socket
from typing import TYPE_CHECKING

import click
from django.conf import settings

from dashboard import logs
from dashboard.commands.startup import open_installation, storage_errors
from tasks_app.rules.roles import COMMAND_LINE

if TYPE_CHECKING:
    from dashboard.processes.services import Service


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


def prepare_demo() -> "Service":
    """The supervisor holds the port, so it stays the sandbox's until Longwatch is told to stop."""
    from dashboard.processes import services
    from tasks_app.sandbox import setup, stream

    listener = _listen(setup.last_port())
    settings.SANDBOX_URL = os.environ["LONGWATCH_SANDBOX_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    setup.install(settings.SANDBOX_URL)
    logs.announce("demo_started", f"The demo is sending sample tasks to its sandbox at {settings.SANDBOX_URL}.")
    until = stream.tasks_sent() + stream.TASKS_A_RUN
    return services.server("demo", "dashboard.processes.demo", listener, str(until))


def pause_demo() -> None:
    from tasks_app.sandbox import setup

    setup.pause()


def _listen(preferred_port: int) -> socket.socket:
    with contextlib.suppress(OSError):
        return socket.create_server(("127.0.0.1", preferred_port))
    return socket.create_server(("127.0.0.1", 0))
