"""serve, web and worker."""

import errno
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import psutil
from django.conf import settings

from dashboard.commands.demo import prepare_demo, rest_demo
from dashboard.commands.startup import open_installation

if TYPE_CHECKING:
    from dashboard.processes.children import Child

_EVERYWHERE = ("0.0.0.0", "::")


def _address_options(command: Any) -> Any:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    port = click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), metavar="PORT")
    return host(port(command))


@click.command()
@_address_options
@click.option("--demo", is_flag=True, help="Also run a pretend provider, and send it sample tasks.")
def serve(host: str, port: int, demo: bool) -> None:
    """Run the web server and the poller, and keep them running."""
    web_server = _prepare_web(host, port)
    from dashboard.processes.children import ClusterChild

    if not demo:
        rest_demo()
    _supervise([web_server, *([prepare_demo()] if demo else []), ClusterChild])


@click.command()
@_address_options
def web(host: str, port: int) -> None:
    """Run the web server alone."""
    _supervise([_prepare_web(host, port)])


@click.command()
def worker() -> None:
    """Run the poller alone."""
    open_installation()
    from dashboard.processes.children import ClusterChild

    rest_demo()
    click.echo("The Longwatch worker is running. Ctrl-C stops it.")
    _supervise([ClusterChild])


def _supervise(starters: list[Callable[[], "Child"]]) -> None:
    from dashboard.processes.supervisor import Supervisor
    from tasks_app.notify.alerts import sentry

    sentry.start()
    Supervisor(starters).run()


def _prepare_web(host: str, port: int) -> Callable[[], "Child"]:
    listener = _listen(host, port)
    _name_the_served_address(host, listener.getsockname()[1])
    open_installation()
    from dashboard.processes.children import Child

    click.echo(f"Longwatch is at {settings.SITE_URL}, with its data in {settings.DATA_DIR}. Ctrl-C stops it.")
    _create_first_admin()
    descriptor = listener.detach()
    return partial(Child, "web", "dashboard.processes.web", str(descriptor), descriptors=[descriptor])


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
        interfaces = [address for addresses in psutil.net_if_addrs().values() for address in addresses]
        ours = [_in_url(found.address) for found in interfaces if found.family in (socket.AF_INET, socket.AF_INET6)]
        named = os.environ.get("LONGWATCH_ALLOWED_HOSTS", "")
        os.environ["LONGWATCH_ALLOWED_HOSTS"] = ",".join([named, socket.gethostname(), *ours])
    os.environ["LONGWATCH_SERVED_URL"] = f"http://{'127.0.0.1' if host in _EVERYWHERE else _in_url(host)}:{port}"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _create_first_admin() -> None:
    from tasks_app.engine.users import create_first_admin

    if password := create_first_admin():
        click.echo(f"Log in as admin. The password is shown only this once: {password}")
