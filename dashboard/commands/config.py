"""The `config`, `provider` and `preset` commands."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click

from dashboard.commands.startup import open_installation
from tasks_app.common.errors import Invalid
from tasks_app.common.text import folded, storable
from tasks_app.rules.roles import COMMAND_LINE


@click.group()
def config() -> None:
    """Import, export and check profiles and providers as TOML."""


@contextmanager
def _text_of(file: BinaryIO, outcome: str = "") -> Iterator[str]:
    """Gives a file's text. Each fault found inside the block becomes a line that names the file and the key."""
    from tasks_app.providers import tomlfile

    try:
        yield tomlfile.decode(file.read(tomlfile.MAX_FILE_BYTES + 1))
    except Invalid as error:
        lines = [": ".join(filter(None, [file.name, key, fault])) for key, fault in error.faults.items()]
        raise click.ClickException(storable("\n".join([*lines, outcome]).strip())) from None


@config.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Say what would change, and store nothing.")
@click.option("--note", default="Imported.", help="Kept with each new version.")
def import_file(file: BinaryIO, dry_run: bool, note: str) -> None:
    """Store the profiles and providers in FILE.

    If any of it is at fault, nothing is stored. FILE may be - for standard input.
    """
    open_installation()
    from tasks_app.config.configfile import import_config

    with _text_of(file, "Nothing was changed.") as text:
        results = import_config(COMMAND_LINE, text, note, dry_run=dry_run)
    for section, saved in results:
        click.echo(f"{section}.{saved.name}: {saved.forecast if dry_run else saved.summary}")
        for line in (*saved.changes, *(f"warning: {warning}" for warning in saved.warnings)):
            click.echo(f"  {line}")
        if recovery := saved.recovery.forecast if dry_run else saved.recovery.summary:
            click.echo(f"  {recovery}")
    if dry_run:
        click.echo("This was a dry run: nothing was changed.")


@config.command()
@click.option("--provider", "name", metavar="NAME", help="Only this provider, with the profiles that it names.")
def export(name: str | None) -> None:
    """Print every profile and provider. Samples are included, and secrets are not."""
    open_installation()
    from tasks_app.config.configfile import export_config
    from tasks_app.providers.names import provider_named

    # As bytes, since TOML is UTF-8 whatever the terminal's encoding is.
    click.echo(export_config(provider_named(name) if name else None).encode(), nl=False)


@config.command()
@click.argument("file", type=click.File("rb"))
def check(file: BinaryIO) -> None:
    """Check FILE and try its samples. Needs no installation, and calls no provider."""
    from tasks_app.providers import matrix, tomlfile
    from tasks_app.providers.cautions import cautions
    from tasks_app.providers.tables import profiles_named
    from tasks_app.rules.profile import BUILT_IN_PROFILES

    with _text_of(file) as text:
        parsed = tomlfile.parse(text)
    for name in parsed.profiles:
        click.echo(f"profiles.{name}: valid")
    for name, table in parsed.providers.items():
        click.echo(f"providers.{name}: valid")
        for row in matrix.rows(table.definition, table.samples_with({})):
            passing = ", ".join(trial.name for trial in row.trials)
            untried = "never tried" if row.possible else "does not apply"
            outcome = f"passes: {passing}" if passing else untried
            click.echo(f"  {row.label:<14}{outcome}")
        for caution in cautions(table.definition).values():
            click.echo(f"  warning: {caution}")
        named = set(profiles_named(table.definition).values())
        for profile in sorted(named - {*parsed.profiles, *BUILT_IN_PROFILES}):
            click.echo(f"  warning: the profile {profile!r} is not in this file, so the installation must have it")


@click.group()
def provider() -> None:
    """Set a provider's key."""


@provider.command()
@click.argument("name")
def set_secret(name: str) -> None:
    """Replace the key of the provider NAME. Asks for it, or reads it from standard input."""
    open_installation()
    from tasks_app.config.saving import replace_secret
    from tasks_app.providers.names import provider_named
    from tasks_app.providers.tomlfile import decode

    chosen = provider_named(name)
    key = click.prompt("Key", hide_input=True) if sys.stdin.isatty() else decode(sys.stdin.buffer.read())
    replaced = replace_secret(COMMAND_LINE, chosen, key)
    click.echo(f"Stored the key of {chosen.name}." if replaced else f"{chosen.name} already has this key.")


@click.group()
def preset() -> None:
    """List and print the ready-made providers."""


@preset.command("list")
def list_presets() -> None:
    """Name each preset."""
    from tasks_app.providers.presets import all_presets

    presets = all_presets()
    width = max(map(len, presets))
    for name, each in presets.items():
        click.echo(f"{name:<{width}}  {each.title}")


@preset.command()
@click.argument("preset_name", metavar="PRESET")
@click.option("--name", default="", help="The provider's name, if not the preset's.")
@click.option("--set", "settings", multiple=True, metavar="BLANK=VALUE", help="Fill a blank, such as address=URL.")
def show(preset_name: str, name: str, settings: tuple[str, ...]) -> None:
    """Print PRESET as a file for `config import`."""
    from tasks_app.providers import tomlfile
    from tasks_app.providers.presets import preset_named

    chosen = preset_named(preset_name)
    values = {folded(blank): value for blank, _, value in (setting.partition("=") for setting in settings)}
    blanks = "".join(f"\n  --set {key}={blank.default or blank.example}" for key, blank in chosen.fill.items())
    if unknown := sorted(values.keys() - chosen.fill.keys()):
        raise click.ClickException(f"{chosen.name} has no blank named {unknown[0]!r}. For example, it takes:{blanks}")
    try:
        tables = chosen.tables(values, name)
    except Invalid as error:
        raise click.ClickException(f"{error.message}. For example, {chosen.name} takes:{blanks}") from None
    remarks = [f"{chosen.title}. {chosen.description}"]
    if chosen.key:
        remarks.append(f"Key: {chosen.key}")
    remarks += [chosen.how_far_tested, *chosen.limits]
    comment = "".join(
        f"# {line}\n" for remark in remarks for line in textwrap.wrap(remark, 110, subsequent_indent="  ")
    )
    click.echo(f"{comment}\n{tomlfile.dumps(tables)}".encode(), nl=False)
