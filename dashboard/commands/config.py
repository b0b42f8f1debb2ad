"""config import and config export."""

from typing import BinaryIO

import click

from dashboard.commands.startup import open_installation
from tasks_app.rules.errors import Invalid
from tasks_app.rules.roles import COMMAND_LINE


@click.group()
def config() -> None:
    """Profiles and providers as TOML."""


@config.command("import")
@click.argument("file", type=click.File("rb"))
def import_file(file: BinaryIO) -> None:
    """Store all that FILE defines, or nothing if any of it is at fault."""
    open_installation()
    from tasks_app.engine.configfile import import_config

    try:
        results = import_config(COMMAND_LINE, file.read().decode("utf-8-sig"), "Imported.")
    except UnicodeDecodeError:
        raise click.ClickException(f"{file.name}: is not UTF-8. Save it as that.") from None
    except Invalid as error:
        raise click.ClickException(f"{file.name}: {error.message}") from None
    for section, saved in results:
        what = "added" if saved.created else f"now version {saved.version}" if saved.changed else "unchanged"
        dropped = "; its secret was dropped, because it has a new origin" if saved.secret_dropped else ""
        click.echo(f"{section}.{saved.name}: {what}{dropped}")


@config.command()
def export() -> None:
    """Print every profile and provider, without secrets."""
    open_installation()
    from tasks_app.engine.configfile import export_config

    click.echo(export_config(), nl=False)
