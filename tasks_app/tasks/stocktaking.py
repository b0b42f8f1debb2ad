"""Compares the file storage with the database, which a restore can have taken back in time without it.

Nothing here deletes bytes. A *stray* is a stored file that the database has no record of. It is spared for a while,
since a restored task may yet turn out to have it as its result, or a better backup may be restored.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, TypeVar

from django.db.models import Q, QuerySet

from tasks_app.background import jobs
from tasks_app.models import Blob, FileState, ResultFile, Task, clock
from tasks_app.providers.files import Source
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.storage import backend, blobs, names
from tasks_app.tasks import result_files
from tasks_app.tasks.transaction import open_transaction

STRAYS_LAST = timedelta(days=30)
_BATCH = 500
_NOT_FOUND = "it is no longer in the file storage, or is damaged there"

Item = TypeVar("Item")


class Copy(NamedTuple):
    place: str
    size: int


@dataclass
class Stock:
    """What a survey has found. Each collection has blobs' paths."""

    whole: int = 0
    missing: list[str] = field(default_factory=list)  # or damaged
    out_of_reach: list[str] = field(default_factory=list)  # in a place that the setting no longer names
    found_in: dict[str, str] = field(default_factory=dict)  # whole, though on record as missing or as elsewhere
    strays: dict[str, Copy] = field(default_factory=dict)


def survey(*, read: bool = False) -> Stock:
    """Looks for each file by its name and size, and with `read` by its checksum too. Longwatch may be running."""
    # A row is made before its bytes and deleted after them. So look at the rows first for what is missing, and
    # again afterwards for what is unknown.
    expected = list(blobs.referenced().values_list("path", "place", "size", "sha256", "is_missing"))
    storages, stock = backend.in_reach(), Stock()
    copies = defaultdict[str, list[Copy]](list)
    for place, storage in storages.items():
        for path, size in storage.sizes():
            if names.is_ours(path):
                copies[path].insert(0, Copy(place, size))  # so that the present place comes first
    for path, place, size, sha256, is_missing in expected:
        sound = (it for it in copies.get(path, ()) if it.size == size and (not read or _has(sha256, path, it)))
        if copy := next(sound, None):
            stock.whole += 1
            if is_missing or copy.place != place:
                stock.found_in[path] = copy.place
        elif not is_missing:
            (stock.missing if place in storages else stock.out_of_reach).append(path)
    stock.missing = [path for some in _batched(stock.missing) for path in _still_referenced(some)]
    accounted_for = set(Blob.objects.filter(is_settled=True, spared_until=None).values_list("path", flat=True))
    stock.strays = {path: found[0] for path, found in copies.items() if path not in accounted_for}
    stock.strays |= {path: copies[path][0] for path in stock.missing if path in copies}
    return stock


def _has(sha256: str, path: str, copy: Copy) -> bool:
    try:
        with backend.in_reach()[copy.place].open_range(path, 0, copy.size) as file:
            return blobs.sha256_of(file) == sha256
    except FileNotFoundError:
        return False


def _still_referenced(paths: Collection[str]) -> Iterable[str]:
    return blobs.referenced().filter(path__in=paths).values_list("path", flat=True)


def note_found(stock: Stock) -> None:
    """Records the files that have turned up, and has each result that lacks one look among the strays."""
    for place in set(stock.found_in.values()):
        for paths in _batched([path for path, found_in in stock.found_in.items() if found_in == place]):
            Blob.objects.filter(path__in=paths).update(place=place, is_missing=False)
    for paths in _batched(list(stock.strays)):
        _spare({path: stock.strays[path] for path in paths})


def _spare(strays: dict[str, Copy]) -> None:
    until = clock.now() + STRAYS_LAST
    on_record = Blob.objects.filter(path__in=strays)
    on_record.filter(is_settled=False).update(spared_until=until)  # a writer that still lives undoes this
    for blob in on_record.exclude(spared_until=None):
        if (copy := strays[blob.path]) != (blob.place, blob.size):
            on_record.filter(pk=blob.pk).update(place=copy.place, size=copy.size)
    new = [
        Blob(path=path, task_uid=names.task_uid_in(path), is_settled=True, spared_until=until, **copy._asdict())
        for path, copy in strays.items()
    ]
    Blob.objects.bulk_create(new, ignore_conflicts=True)
    task_uids = {blob.task_uid for blob in new}
    erased = Task.objects.filter(uid__in=task_uids, erased_at__isnull=False).values("uid")
    on_record.filter(task_uid__in=erased, is_settled=True).update(spared_until=None)
    failed = ResultFile.objects.filter(task__uid__in=task_uids, state=FileState.FAILED, due_at=None)
    failed.exclude(source=Source.NONE).update(due_at=clock.now())


def note_lost(paths: Collection[str], *, on_purpose: Collection[str] = ()) -> None:
    """Stops claiming these files. A result's becomes `failed`, or `deleted` if it was removed `on_purpose`."""
    for some in _batched(list(paths)):
        lost = Blob.objects.filter(path__in=some)
        files = ResultFile.objects.filter(blob__in=lost)
        with open_transaction(set(files.values_list("provider_id", flat=True))) as tx:
            tasks = tx.load(Task.objects.filter(pk__in=files.values("task_id")))
            files.filter(blob__path__in=set(some).intersection(on_purpose)).update(state=FileState.DELETED, blob=None)
            can_be_had_again = Q(source=Source.INLINE) | Q(link_expires_at__gt=tx.now)
            files.filter(can_be_had_again).update(due_at=tx.now)
            files.update(state=FileState.FAILED, blob=None, size=None, sha256="", tries=0, problem=_NOT_FOUND)
            lost.filter(upload__isnull=False).update(is_missing=True)
            lost.filter(upload=None).delete()  # or a sweep would delete the file if somebody put it back
            for task in tasks:
                result_files.follow_files(tx, task)


def repair(stock: Stock, *, deleted: Collection[str] = ()) -> None:
    """Makes the database say what the survey has found. `deleted` has the paths that were removed on purpose."""
    note_lost(stock.missing, on_purpose=deleted)
    note_found(stock)


def give_up_earlier_storage(stock: Stock) -> None:
    note_lost(stock.out_of_reach)
    forget_what_is_left_elsewhere()
    blobs.out_of_reach().update(place=backend.storage().place)  # the uploads, which are now missing


def forget_what_is_left_elsewhere() -> None:
    blobs.out_of_reach().filter(upload=None, result_file=None).delete()


def strays() -> QuerySet[Blob]:
    return Blob.objects.filter(is_settled=True, spared_until__isnull=False)


def give_up_strays() -> int:
    """Leaves the strays to the sweep, but for those of a task that may yet need one. Returns how many."""
    unsaved = ResultFile.objects.filter(state__in=(FileState.PENDING, FileState.FAILED)).values("task__uid")
    unfinished = Task.objects.filter(status__in=UNFINISHED).values("uid")
    return strays().exclude(task_uid__in=unsaved).exclude(task_uid__in=unfinished).update(spared_until=None)


def _batched(items: list[Item]) -> Iterator[list[Item]]:
    return (items[first : first + _BATCH] for first in range(0, len(items), _BATCH))


@jobs.job("Comparing the stored files with the database", "/retention/")
def take_stock() -> None:
    repair(survey())
