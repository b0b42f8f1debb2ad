"""files move, files verify and files take-over."""

import sys
from typing import TYPE_CHECKING

import click

from dashboard.commands.startup import open_installation, plain_errors, storage_errors
from tasks_app.common.sizes import size_in_words
from tasks_app.storage.locations import location_in

if TYPE_CHECKING:
    from tasks_app.tasks.stocktaking import Stock


@click.group()
def files() -> None:
    """Move, verify or take over the stored files."""


@files.command()
@click.option(
    "--from",
    "old_url",
    default="",
    metavar="URL",
    help="The setting's earlier value, if it had one. With -, it is read from standard input, which hides its key.",
)
def move(old_url: str) -> None:
    """Move files to where LONGWATCH_FILES_URL says.

    Restart Longwatch with the new setting first. It can keep running, and a move that was cut short can be repeated.
    """
    open_installation()
    from tasks_app.storage import backend, ownership
    from tasks_app.tasks import stocktaking
    from tasks_app.upkeep import moving

    with plain_errors(), storage_errors("The move is not finished"):
        source = backend.storage_at(location_in(sys.stdin.readline() if old_url == "-" else old_url, "--from"))
        ownership.require()
        if source.place != backend.DATA_FOLDER:
            ownership.refuse_anothers(source, ownership.present_claim())
        sizes = moving.files_in(source)
        with click.progressbar(length=sum(sizes.values()), file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
            damaged = set()
            for path, size in sizes.items():
                if not moving.move(source, path, size):
                    damaged.add(path)
                bar.update(size)
        moving.forget_the_emptied(source)
        stock = stocktaking.survey()
        stocktaking.note_found(stock)
    moved = [size for path, size in sizes.items() if path not in damaged]
    click.echo(
        f"Files moved to {backend.name_of(backend.storage().place)}: {len(moved):,} ({size_in_words(sum(moved))})."
    )
    say_what_is_elsewhere(stock)
    if damaged:
        raise click.ClickException(f"Files that are damaged, and were left where they are: {len(damaged):,}.")


@files.command()
@click.option("--read", is_flag=True, help="Also read every file, and compare its checksum.")
@click.option("--repair", is_flag=True, help="Flag what is missing, and take back what has turned up.")
@click.option("--delete-strays", is_flag=True, help="Repair, and delete now the files that nothing refers to.")
@click.option("--give-up-earlier", is_flag=True, help="Repair, and count the files in an earlier storage as lost.")
def verify(read: bool, repair: bool, delete_strays: bool, give_up_earlier: bool) -> None:
    """Compare the file storage with the database.

    Longwatch can keep running. With no option, this changes nothing.
    """
    open_installation()
    from tasks_app.storage import blobs, ownership
    from tasks_app.tasks import stocktaking

    with plain_errors(), storage_errors("The files were not verified"):
        stock = stocktaking.survey(read=read)
        click.echo(f"Files that are {'whole' if read else 'there'}: {stock.whole:,}.")
        if not (repair or delete_strays or give_up_earlier):
            _report(stock)
            return
        ownership.require()
        if give_up_earlier:
            stocktaking.give_up_earlier_storage(stock)
            stock.missing, stock.out_of_reach = stock.missing + stock.out_of_reach, []
        stocktaking.repair(stock)
        if delete_strays:
            click.echo(f"Strays deleted: {stocktaking.give_up_strays():,}.")
            while blobs.delete_some():
                pass
        say_what_was_repaired(stock)


@files.command()
def take_over() -> None:
    """Make the storage this installation's own.

    Use this only if the installation that it belongs to will never use it again. This one then deletes the files there
    that it does not need, and the other no longer starts.
    """
    open_installation(quietly=True)
    from tasks_app.storage import backend, ownership

    with plain_errors(), storage_errors("Nothing was taken over"):
        ownership.take_over()
    click.echo(f"{backend.name_of(backend.storage().place)} now belongs to this installation.")


def _report(stock: "Stock") -> None:
    if stock.strays:
        click.echo(f"Files that nothing refers to: {len(stock.strays):,}.")
    if stock.found_in:
        click.echo(f"Files that have turned up, which --repair puts on record: {len(stock.found_in):,}.")
    say_what_is_elsewhere(stock)
    if stock.missing:
        raise click.ClickException(
            f"Files that are missing or damaged: {len(stock.missing):,}. Put them back, or add --repair to flag them."
        )
    if stock.out_of_reach:
        raise SystemExit(1)


def say_what_was_repaired(stock: "Stock") -> None:
    from tasks_app.storage import backend, room
    from tasks_app.tasks import stocktaking

    if stock.missing:
        click.echo(
            f"Files that are missing or damaged, and no longer count as kept: {len(stock.missing):,}. "
            f"If you have them, copy them to {backend.name_of(backend.storage().place)}, "
            "and run `longwatch files verify --repair`."
        )
    if count := (strays := stocktaking.strays()).count():
        click.echo(
            f"Stored files that the database has no record of: {count:,} ({size_in_words(room.bytes_of(strays))}). "
            "A task that finds its result among them takes it back, "
            f"and the rest go after {stocktaking.STRAYS_LAST.days} days."
        )
    say_what_is_elsewhere(stock)


def say_what_is_elsewhere(stock: "Stock") -> None:
    if stock.out_of_reach and (sentence := files_out_of_reach()):
        click.echo(sentence)


def files_out_of_reach() -> str:
    """Says which files the setting has left behind, if it has left any."""
    from tasks_app.storage import blobs

    if not (places := sorted(blobs.out_of_reach().values_list("place", flat=True).distinct())):
        return ""
    return (
        f"Files that are still in {' and '.join(places)}, and can be neither read nor deleted: "
        f"{blobs.out_of_reach().count():,}. Set LONGWATCH_FILES_URL back, or run `longwatch files move --from URL`."
    )
