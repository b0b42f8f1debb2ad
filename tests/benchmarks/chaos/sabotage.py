"""Copies of the product with one safeguard taken out, to show that the audit would notice."""

import shutil
from pathlib import Path

import tasks_app

# The file, its line, and what stands there instead.
SAFEGUARDS = {
    # The gate decides on the task as it was seen before the fresh read, not as it stands under the lock.
    "gate-lock": ("engine/lifecycle/ledger.py", "yield ledger, current[0]", "yield ledger, ledger.track(task)"),
    # Nothing in the database says that a submit has left, so after a crash it is simply due.
    "stored-intent": (
        "engine/lifecycle/sending.py",
        "task.lease_holder, task.due_at = holder, None",
        "task.alarm_at = None",
    ),
}


def copy_without(safeguard, folder):
    """Put `folder` on PYTHONPATH to run the copy."""
    name, line, replacement = SAFEGUARDS[safeguard]
    path = shutil.copytree(Path(tasks_app.__file__).parent, folder / "tasks_app") / name
    source = path.read_text()
    assert source.count(line) == 1, f"{name} no longer has the line that this takes out"
    path.write_text(source.replace(line, replacement))
