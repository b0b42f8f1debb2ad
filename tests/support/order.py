"""Which tests are slow, and the order in which files run, which decides how long cores stand idle."""

# These spend much of their time waiting for real processes, which costs nothing while others have work to do.
_FIRST = (
    "tests/processes/test_cluster.py",
    "tests/sandbox/test_demo.py",
    "tests/processes/test_crashes.py",
    "tests/upkeep/test_backup.py",
    "tests/processes/",
    "tests/browser/",
)
_INSTALLATIONS = {"template", "own_installation"}


def mark_the_slow(items):
    """Marks the tests that start Longwatch's own processes. Other slow tests are marked where they stand."""
    for item in filter(_has_real_processes, items):
        item.add_marker("slow")


def _has_real_processes(item):
    return item.nodeid.startswith(_FIRST) or _INSTALLATIONS & set(item.fixturenames)


def arrange(items):
    """Files with real processes come first, and the run ends on short ones. Returns the tests of those last files."""
    real = {item.path for item in items if _has_real_processes(item)}

    def place(item):
        rank = next((rank for rank, start in enumerate(_FIRST) if item.nodeid.startswith(start)), len(_FIRST))
        return rank, item.path not in real, item.path

    items.sort(key=place)
    return {item for item in items if item.path not in real}
