from tasks_app.storage import backend
from tests.files.samples import FROM_THE_STORE, STORE, film, gives

DAY = 86400
KITE = f"{STORE}/kite.mp4"


def on_disk(folder=None):
    """The bytes of each file in the folder, spools too. The marks that a running machine leaves there do not count."""
    files = (path for path in (folder or backend.folder()).rglob("*") if path.is_file())
    return sorted(path.read_bytes() for path in files if path.parent.name not in ("machines", "probes"))


def with_a_file(world, store, *given, seconds=5, **options):
    """A further task whose result is the film. Its input has these uploads."""
    store.otherwise = film()
    world.define(files=FROM_THE_STORE)
    world.script.job(len(world.script.submits) + 1, gives(KITE))
    task = world.submit({"files": list(given)}, **options)
    world.run(seconds)
    return task
