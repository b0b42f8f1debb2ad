"""The `config`, `provider` and `preset` commands."""

import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import click

from dashboard.commands.startup import open_installation
from tasks_app.common.errors import Invalid
from tasks_app.common.text import folded, storable, trimmed
from tasks_app.rules.roles import COMMAND_LINE

if TYPE_CHECKING:
    from tasks_app.config.preset_updates import Update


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
    from tasks_app.providers.cautions import about_sampled_files, about_sampled_lists, cautions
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
        about_files = about_sampled_files(table.definition, table.samples_with({}))
        about_lists = about_sampled_lists(table.definition, table.samples_with({}))
        for caution in (*cautions(table.definition).values(), *about_files, *about_lists):
            click.echo(f"  warning: {caution}")
        named = set(profiles_named(table.definition).values())
        for profile in sorted(named - {*parsed.profiles, *BUILT_IN_PROFILES}):
            click.echo(f"  warning: the profile {profile!r} is not in this file, so the installation must have it")


@click.group()
def provider() -> None:
    """Set a provider's key, or update it from its preset."""


@provider.command()
@click.argument("name")
def set_secret(name: str) -> None:
    """Replace the key of the provider NAME. Asks for it, or reads it from standard input."""
    open_installation()
    from tasks_app.config.saving import replace_secret
    from tasks_app.providers.names import provider_named

    chosen = provider_named(name)
    replaced = replace_secret(COMMAND_LINE, chosen, _read_key())
    click.echo(f"Stored the key of {chosen.name}." if replaced else f"{chosen.name} already has this key.")


def _read_key() -> str:
    from tasks_app.providers.tomlfile import decode

    if sys.stdin.isatty():
        return str(click.prompt("Key", hide_input=True))
    try:
        return decode(sys.stdin.buffer.read())
    except Invalid as error:
        raise click.ClickException(f"The key on standard input {error.message}.") from None


def _blanks_in(settings: tuple[str, ...]) -> dict[str, str]:
    """Refuses an empty value, as a script's unset variable gives, which would otherwise mean the default address."""
    values = {folded(blank): value for blank, _, value in (setting.partition("=") for setting in settings)}
    if empty := [blank for blank, value in values.items() if not trimmed(value)]:
        raise click.ClickException(f"--set {empty[0]} has no value. Write it as BLANK=VALUE.")
    return values


@provider.command("update")
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Say what would change, and store nothing.")
@click.option("--take", multiple=True, metavar="KEY", help="Use the preset's value in place of your own.")
@click.option("--set", "settings", multiple=True, metavar="BLANK=VALUE", help="Fill a blank that is not known.")
@click.option("--with-key", is_flag=True, help="Also ask for the key, or read it from standard input.")
@click.option("--anyway", is_flag=True, help="Go ahead despite a warning about tasks in flight.")
def update_provider(
    name: str, dry_run: bool, take: tuple[str, ...], settings: tuple[str, ...], with_key: bool, anyway: bool
) -> None:
    """Bring the provider NAME up to date with its preset. Your own edits are kept."""
    open_installation()
    from tasks_app.config import preset_updates
    from tasks_app.providers.names import provider_named

    update = preset_updates.Update(provider_named(name), take, _blanks_in(settings))
    name, edited = update.provider.name, [key.name for key in (*update.collisions, *update.own_edits)]
    if unknown := [key for key in take if key not in edited]:
        raise click.ClickException(f"{unknown[0]} is not among your edits, which are: {', '.join(edited) or 'none'}.")
    if not update.does_anything:
        click.echo(f"{name} is up to date with the preset {update.preset.name}.")
        return
    if update.missing_blanks:
        examples = " ".join(f"--set {key}={update.preset.example_values[key]}" for key in update.missing_blanks)
        raise click.ClickException(f"The preset needs more to be filled in. For example: {examples}")
    click.echo(f"providers.{name}, from the preset {update.preset.name}:")
    for line in _lines_about(update):
        click.echo(f"  {line}")
    if dry_run:
        click.echo("This was a dry run: nothing was changed.")
        return
    if update.key_warning and not with_key:
        raise click.ClickException("Nothing was changed. To give the key again, add --with-key.")
    if update.risks and not anyway:
        raise click.ClickException("Nothing was changed. Wait for those tasks, or add --anyway.")
    stamp = update.stamp
    saved = preset_updates.apply(COMMAND_LINE, update, stamp, _read_key() if with_key else "")
    click.echo(f"{name} is now version {saved.version}. {saved.recovery.summary}".strip())


def _lines_about(update: "Update") -> Iterator[str]:
    from tasks_app.common.changes import spelled

    for key in (*update.fixes, *update.taken):
        yield f"{key.name}: {spelled(key.own)} -> {spelled(key.wanted)}"
    for name, fate in update.samples.fates.items():
        if fate == "overruled":
            yield f"warning: your sample {name} is overruled, and will expect {update.samples.samples[name].expect}"
        else:
            yield f"samples.{name}: {fate}"
    for profile in update.profiles:
        for change in profile.changes if profile.based_on else ["added"]:
            yield f"profiles.{profile.name}: {change}"
        for kept in profile.kept:
            yield f"warning: profiles.{profile.name} keeps your {kept}"
    for key in update.collisions:
        if not key.taken:
            yield (
                f"warning: {key.name} keeps your {spelled(key.own)}. The preset now has {spelled(key.latest)}:"
                f" to use that, add --take {shlex.quote(key.name)}"
            )
    for key in update.held_back:
        yield f"warning: {key.name} cannot become {spelled(key.wanted)} beside your edits ({key.held_back})"
    for trial in update.samples.left_out:
        yield f"warning: the preset's sample {trial.name} is left out. With your edits it {trial.fault}"
    if update.key_warning:
        yield f"warning: The key would be {update.key_warning}, so it must be given again."
    for risk in update.risks:
        yield f"warning: {risk}"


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
    from tasks_app.providers.presets.origins import tables_with_origin

    chosen = preset_named(preset_name)
    values = _blanks_in(settings)
    blanks = "".join(f"\n  --set {key}={blank.default or blank.example}" for key, blank in chosen.fill.items())
    if unknown := sorted(values.keys() - chosen.fill.keys()):
        instead = f"For example, it takes:{blanks}" if blanks else "It needs no --set."
        raise click.ClickException(f"{chosen.name} has no blank named {unknown[0]!r}. {instead}")
    try:
        tables = tables_with_origin(chosen, values, name)
    except Invalid as error:
        raise click.ClickException(f"{error.message}. For example, {chosen.name} takes:{blanks}") from None
    remarks = [f"{chosen.title}. {chosen.description}"]
    if chosen.key:
        remarks.append(f"Key: {chosen.key}")
    remarks += [chosen.how_far_tested, *chosen.limits]
    remarks.append("Edit what you like, but leave the `preset` table as it is: through it, later fixes reach you.")
    comment = "".join(
        f"# {line}\n" for remark in remarks for line in textwrap.wrap(remark, 110, subsequent_indent="  ")
    )
    click.echo(f"{comment}\n{tomlfile.dumps(tables)}".encode(), nl=False)
