"""Whether there is room for another file. Files stop well before the disk is full, so that the database never does."""

import math
import shutil
from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.db.models import Sum

from tasks_app.common.errors import NoRoom
from tasks_app.common.limits import GIB
from tasks_app.models import Blob, Retention

_LARGEST_RESERVE = 2 * GIB
_SHARE_IN_RESERVE = 0.05


def used() -> int:
    """The bytes of all stored files."""
    return Blob.objects.aggregate(bytes=Sum("size"))["bytes"] or 0


def free_on_disk() -> int:
    """The bytes that files may still take on the data folder's disk, through which each of them passes."""
    disk = shutil.disk_usage(settings.DATA_DIR)
    return disk.free - int(min(_LARGEST_RESERVE, disk.total * _SHARE_IN_RESERVE))


def require_disk(size: int, already_written: int = 0) -> None:
    if size >= free_on_disk():
        raise NoRoom("the data folder's disk is nearly full", already_written + size)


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
            raise NoRoom("stored files have reached the cap that an admin has set", size)
