"""Whether there is room for another file. Files stop well before the disk is full, so that the database never does."""

import math
import shutil
from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.db.models import QuerySet, Sum

from tasks_app.common.errors import NoRoom, Shortage
from tasks_app.common.limits import GIB
from tasks_app.models import Blob, Retention

_LARGEST_RESERVE = 2 * GIB
_SHARE_IN_RESERVE = 0.05


def used() -> int:
    """The bytes of all stored files."""
    return bytes_of(Blob.objects.all())


def bytes_of(blobs: QuerySet[Blob]) -> int:
    return blobs.filter(is_missing=False).aggregate(bytes=Sum("size"))["bytes"] or 0


@dataclass(frozen=True)
class Usage:
    """The bytes that stored files take, by what they are."""

    results: int
    uploads: int
    total: int

    @classmethod
    def now(cls) -> Self:
        results, uploads = (Blob.objects.filter(**{f"{kind}__isnull": False}) for kind in ("result_file", "upload"))
        return cls(bytes_of(results), bytes_of(uploads), used())

    @property
    def other(self) -> int:
        """Strays, and what is on its way in or out."""
        return max(self.total - self.results - self.uploads, 0)


def free_on_disk() -> int:
    """The bytes that files may still take on the data folder's disk, through which each of them passes."""
    disk = shutil.disk_usage(settings.DATA_DIR)
    return disk.free - int(min(_LARGEST_RESERVE, disk.total * _SHARE_IN_RESERVE))


def disk_is_nearly_full() -> bool:
    return free_on_disk() <= 0


def require_disk(size: int, already_written: int = 0) -> None:
    if size >= free_on_disk():
        raise NoRoom(Shortage.DISK, already_written + size)


@dataclass(frozen=True)
class Space:
    """The room that the admin's cap leaves at one moment. Asking it needs no database."""

    under_cap: float

    @classmethod
    def now(cls) -> Self:
        cap = Retention.current().file_cap
        return cls(math.inf if cap is None else cap - used())

    def require(self, size: int) -> None:
        """Raises NoRoom unless a further file of this size fits on the disk and under the cap."""
        require_disk(size)
        self.require_under_cap(size)

    def require_under_cap(self, size: int) -> None:
        if max(size, 1) > self.under_cap:
            raise NoRoom(Shortage.CAP, size)
