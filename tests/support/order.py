"""Which tests run real servers, and the order in which files run, which decides how long cores stand idle."""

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


def mark_servers(items):
    """Marks the tests that start Longwatch's own processes. Those that start only another server mark themselves."""
    for item in items:
        if item.nodeid.startswith(_FIRST) or _INSTALLATIONS & set(item.fixturenames):
            item.add_marker("servers")


def arrange(items):
    """Files with real servers come first, and the run ends on short ones. Returns the tests of those last files."""
    real = {item.path for item in items if item.get_closest_marker("servers")}

    def place(item):
        rank = next((rank for rank, start in enumerate(_FIRST) if item.nodeid.startswith(start)), len(_FIRST))
        return rank, item.path not in real, item.path

    items.sort(key=place)
    return {item for item in items if item.path not in real}
