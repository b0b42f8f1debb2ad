"""What a caller can be told. Each has a stable `code` and a `message` that names the cause."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from typing import Self

from pydantic import ValidationError

from tasks_app.common.limits import GIB, MAX_FILE_BYTES, MAX_INPUT_BYTES, MIB


class Problem(Exception):
    """An error to show to whoever made the request, as a page or as the API's JSON."""

    http_status = 400

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


class Forbidden(Problem):
    http_status = 403


class NotFound(Problem):
    http_status = 404

    def __init__(self, message: str) -> None:
        super().__init__("not_found", message)


class Refused(Problem):
    """The request is well formed, but not safe or not possible as things stand."""

    http_status = 409

    def __init__(self, code: str, message: str, *, for_the_record: str = "") -> None:
        """`for_the_record` is for a message that quotes an input. Support reads decisions, and may not see inputs."""
        super().__init__(code, message)
        self.for_the_record = for_the_record or message


class TooLarge(Problem):
    http_status = 413

    def __init__(self, message: str) -> None:
        super().__init__("too_large", message)

    @classmethod
    def request(cls) -> "TooLarge":
        return cls(f"The request is too large: an input can be {MAX_INPUT_BYTES // MIB} MiB at most.")

    @classmethod
    def file(cls) -> "TooLarge":
        return cls(f"A file can be {MAX_FILE_BYTES // GIB} GiB at most.")


class Shortage(StrEnum):
    """Why a file cannot be stored just now."""

    DISK = auto()
    CAP = auto()
    STORAGE = auto()


class NoRoom(Problem):
    """A file cannot be stored just now. `cause` is a clause, and `size` is what the file is known to need."""

    http_status = 507
    _CAUSES = {
        Shortage.DISK: "the data folder's disk is nearly full",
        Shortage.CAP: "stored files have reached the cap that an admin has set",
        Shortage.STORAGE: "the file storage cannot be written to, as the log describes",
    }

    def __init__(self, shortage: Shortage, size: int = 0) -> None:
        self.shortage, self.cause, self.size = shortage, self._CAUSES[shortage], size
        super().__init__("no_room", f"The file cannot be stored, because {self.cause}.")


class Unavailable(Problem):
    """The same request may work in a moment."""

    http_status = 503
    RETRY_AFTER = 5  # seconds


class Busy(Unavailable):
    """There is no room in memory for another large request."""

    def __init__(self) -> None:
        message = "Longwatch is busy with other large inputs and results, so nothing was done. Try again in a moment."
        super().__init__("busy", message)


class Invalid(Problem):
    """Bad input. `faults` maps each key at fault, dotted, to what is wrong with it."""

    http_status = 422
    PLAIN_WORDS = {
        "extra_forbidden": "unknown key",
        "missing": "is required",
        "model_type": "must be a table (in JSON, an object)",
        "float_parsing": "must be a number",
        "int_parsing": "must be a whole number",
    }

    def __init__(self, faults: dict[str, str], unknown_keys: Collection[str] = ()) -> None:
        super().__init__("invalid", "; ".join(f"{key}: {fault}" if key else fault for key, fault in faults.items()))
        self.faults = faults
        self.unknown_keys = unknown_keys  # those keys of `faults` that the schema does not have

    def under(self, prefix: str) -> "Invalid":
        """The same faults, with `prefix` put before each key."""
        return Invalid({f"{prefix}.{key}".rstrip("."): fault for key, fault in self.faults.items()})

    @classmethod
    def from_validation(cls, error: ValidationError) -> "Invalid":
        """Converts pydantic's error. The rejected values are left out, since one of them may be a secret."""
        faults, unknown_keys = {}, set()
        for detail in error.errors():
            path = [str(part) for part in detail["loc"]]
            cause = detail.get("ctx", {}).get("error")
            if isinstance(cause, FaultAt):
                path.append(cause.key)
            key = ".".join(path)
            faults[key] = str(cause or cls.PLAIN_WORDS.get(detail["type"], detail["msg"]))
            if detail["type"] == "extra_forbidden":
                unknown_keys.add(key)
        return cls(faults, unknown_keys)


class Faults:
    """Gathers the faults of several checks, and raises them together when its `with` block ends."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if self.found and not kind:
            raise Invalid(self.found)

    @contextmanager
    def under(self, prefix: str) -> Iterator[None]:
        """Catches the faults that its block raises, and keeps them with `prefix` put before each key."""
        try:
            yield
        except Invalid as error:
            self.found |= (error.under(prefix) if prefix else error).faults


class FaultAt(ValueError):
    """Lets a check that spans several keys name the one at fault."""

    def __init__(self, key: str, fault: str) -> None:
        super().__init__(fault)
        self.key = key
