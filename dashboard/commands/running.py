"""serve, web and worker."""

import errno
import logging
import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click
import psutil
from django.conf import settings
from django.db import DatabaseError

from dashboard import addresses, logs
from dashboard.commands import keys
from dashboard.commands.check import WRONG_KEY, key_is_wrong
from dashboard.commands.demo import pause_demo, prepare_demo
from dashboard.commands.files import files_out_of_reach
from dashboard.commands.startup import open_installation, plain_errors
from dashboard.commands.upkeep import empty_the_moved_database, finish_erasures
from tasks_app.common.errors import Problem
from tasks_app.db import backend, wal

if TYPE_CHECKING:
    from dashboard.processes.services import Service

_EVERYWHERE = ("0.0.0.0", "::")


class _ServerCommand(click.Command):
    """All that it prints is its log, so even the reason why it cannot start has the log's format."""

    def invoke(self, ctx: click.Context) -> Any:
        with plain_errors():
            as_json = logs.is_json()
        try:
            return super().invoke(ctx)
        except (click.ClickException, Problem) as error:
            if not as_json:
                raise
            logs.announce("start_failed", error.message, logging.ERROR)
            ctx.exit(1)


def _address_options(command: Any) -> Any:
    host = click.option(
        "--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="The address to listen on."
    )
    port = click.option(
        "--port",
        default=8000,
        show_default=True,
        type=click.IntRange(0, 65535),
        metavar="PORT",
        help="0 picks a free one.",
    )
    return host(port(command))


@click.command(cls=_ServerCommand)
@_address_options
@click.option("--demo", is_flag=True, help="Also run a pretend provider, and send it sample tasks.")
def serve(host: str, port: int, demo: bool) -> None:
    """Run the web server and the poller. Restarts either if it dies."""
    web_server = _prepare_web(host, port, demo=demo)
    finish_erasures()
    if demo:
        _supervise([web_server, prepare_demo()], with_worker=True)
    else:
        pause_demo()
        _supervise([web_server], with_worker=True)


@click.command(cls=_ServerCommand)
@_address_options
def web(host: str, port: int) -> None:
    """Run the web server alone."""
    _supervise([_prepare_web(host, port)], with_worker=False)


@click.command(cls=_ServerCommand)
def worker() -> None:
    """Run the poller alone."""
    _open_for_work()
    if key_is_wrong():  # it would take tasks from the workers that can call their providers
        raise click.ClickException(WRONG_KEY)
    pause_demo()
    logs.announce("worker_started", "The Longwatch worker is running. Ctrl-C stops it.")
    _supervise([], with_worker=True)


def _open_for_work() -> None:
    open_installation(quietly=True)
    from tasks_app.tasks import restores
    from tasks_app.upkeep import rotation

    with plain_errors():
        if rotation.key_is_retired():
            raise click.ClickException(keys.RETIRED_KEY)
        empty_the_moved_database()
        _require_own_storage()
        restores.notice_an_older_copy()
        if sentence := files_out_of_reach():
            logs.announce("files_out_of_reach", sentence, logging.WARNING)


def _require_own_storage() -> None:
    from tasks_app.storage import blobs, ownership

    try:
        ownership.require_at_a_start()
    except ownership.NotOurs as error:
        raise click.ClickException(f"The file storage cannot be used: {error}.") from None
    except OSError as error:  # no reason to leave tasks unwatched, since each deletion asks again
        blobs.log_trouble(error)


def _supervise(servers: list["Service"], *, with_worker: bool) -> None:
    from dashboard.processes import services
    from dashboard.processes.supervisor import Supervisor
    from tasks_app.notify.alerts import loop as alert_loop

    alert_loop.start()
    Supervisor(servers + services.of_a_worker() if with_worker else servers).run()
    if backend().is_file:  # so that after a stop the file alone holds everything, for whoever copies it
        with suppress(DatabaseError, OSError):
            backend().limit_lock_wait(1)
            wal.empty_log()


def _prepare_web(host: str, port: int, *, demo: bool = False) -> "Service":
    listener = _listen(host, port)
    _name_the_served_address(host, listener.getsockname()[1])
    _open_for_work()
    from dashboard.processes import services

    proxied = f" (served on {settings.SERVED_URL})" if settings.SITE_URL != settings.SERVED_URL else ""
    sentence = f"Longwatch is at {settings.SITE_URL}{proxied}, with its data in {settings.DATA_DIR}. Ctrl-C stops it."
    logs.announce("web_started", sentence, url=settings.SITE_URL, served=settings.SERVED_URL, data=settings.DATA_DIR)
    logs.announce("secret_key", keys.reminder())
    if key_is_wrong():
        logs.announce("wrong_key", WRONG_KEY, logging.WARNING)
    _create_first_admin(demo=demo)
    os.environ["FORWARDED_ALLOW_IPS"] = ",".join(settings.TRUSTED_PROXIES)  # uvicorn's own setting
    return services.server("web", "dashboard.processes.web", listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise click.ClickException(f"Port {port} is already in use. Choose another with --port.") from None
        raise click.ClickException(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _name_the_served_address(host: str, port: int) -> None:
    if host in _EVERYWHERE:
        interfaces = [found for of_one in psutil.net_if_addrs().values() for found in of_one]
        ours = [found.address for found in interfaces if found.family in (socket.AF_INET, socket.AF_INET6)]
        named = os.environ.get("LONGWATCH_ALLOWED_HOSTS", "")
        os.environ["LONGWATCH_ALLOWED_HOSTS"] = ",".join([named, socket.gethostname(), *ours])
    os.environ["LONGWATCH_SERVED_URL"] = (
        f"http://{'127.0.0.1' if host in _EVERYWHERE else addresses.in_url(host)}:{port}"
    )


def _create_first_admin(*, demo: bool) -> None:
    """Says how to log in. Only the demo prints the password, since even a terminal's output may be kept as a log."""
    from tasks_app.accounts import first_password
    from tasks_app.accounts.users import create_first_admin

    with plain_errors():
        password = create_first_admin()
        if password and demo and not logs.is_json():
            click.echo(f"Log in as admin. The password is shown only this once: {password}")
        elif password or first_password.is_in_use():
            sentence = f"Log in as admin. Until you change the password, it is in the file {first_password.path()}"
            logs.announce("first_admin", sentence)
