"""Copies of the product with one safeguard taken out, to show that the audit would notice."""

import shutil
from pathlib import Path

import tasks_app

# The file, its line, and what stands there instead.
SAFEGUARDS = {
    # The gate decides on the task as it was seen before the fresh read, not as it stands under the lock.
    "gate-lock": ("engine/lifecycle/ledger.py", "yield ledger, current[0]", "yield ledger, ledger.track(task)"),
    # The record that a submit has left counts for nothing, so after a crash it is simply in the queue again.
    "stored-intent": (
        "engine/lifecycle/sending.py",
        "task.may_be_accepted = True\n        _plan_resend(ledger, task, ledger.now)",
        "waiting.set_alarm(ledger, task)\n        ledger.traffic[task.provider_id].wake_queue(ledger.now)",
    ),
}


def copy_without(safeguard, folder):
    """Put `folder` on PYTHONPATH to run the copy."""
    name, line, replacement = SAFEGUARDS[safeguard]
    path = shutil.copytree(Path(tasks_app.__file__).parent, folder / "tasks_app") / name
    source = path.read_text()
    assert source.count(line) == 1, f"{name} no longer has the line that this takes out"
    path.write_text(source.replace(line, replacement))
