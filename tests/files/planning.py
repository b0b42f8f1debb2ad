from tasks_app.models import ResultFile


def poll_until_planned(world, files=1):
    """The poller runs, and the downloader does not, until this many files have their rows."""
    while ResultFile.objects.count() < files:
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
