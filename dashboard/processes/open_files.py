import contextlib
import resource

_WANTED = (65536, 10240)  # macOS refuses the first, though its hard limit says that it has none


def allow_many() -> None:
    """Raises the soft limit on open files, which is often 1,024. Each call in flight and each wait has a socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        with contextlib.suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            return
