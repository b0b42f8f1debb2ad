"""Many tasks at once, through the engine's own intake but without a request and a commit for each."""

import sys
import time


def submit_many(stage, count):
    stage.installation.python("-m", __name__, stage.name, str(count))


def _submit(provider, count):
    import django

    django.setup()
    from django.db import transaction

    from tasks_app.rules.roles import COMMAND_LINE
    from tasks_app.tasks import create

    for first in range(0, count, 25):
        with transaction.atomic():
            for number in range(first, min(first + 25, count)):
                create.create_task(
                    COMMAND_LINE, create.NewTask(provider, {"prompt": "a kite"}, reference=f"order {number}")
                )
        time.sleep(0.1)  # lets the poller have the write lock


if __name__ == "__main__":
    _submit(sys.argv[1], int(sys.argv[2]))
