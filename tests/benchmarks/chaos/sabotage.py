"""Copies of the product with one safeguard taken out, to show that the audit would notice."""

import shutil
from pathlib import Path

import tasks_app

# The file, its line, and what stands there instead.
SAFEGUARDS = {
    # The gate decides on the task as it was seen before the fresh read, not as it stands under the lock.
    "gate-lock": ("tasks/transaction.py", "yield tx, current[0]", "yield tx, tx._track(task)"),
    # The record that a submit has left counts for nothing, so after a crash it is simply in the queue again.
    "stored-intent": (
        "tasks/submit.py",
        "task.may_be_accepted = True\n        _resend_or_ask_a_person(tx, task, tx.now)",
        "waiting.set_alarm(tx, task)\n        tx.state_of(task).wake_queue(tx.now)",
    ),
    # A lost submit's key in a list is not noticed.
    "list-key": ("polling/lists.py", "lost_submits.attach_by_key(tx, state.pk, page)", "pass"),
    # Whatever has come of a download that breaks off is kept as the file.
    "whole-file": (
        "files/downloads.py",
        "raise DownloadFailed(error.problem, Remedy.TIME) from None",
        "return url, Reply(200, {}, '')",
    ),
    # A link that has died is asked again as it is.
    "new-link": ("files/keeping.py", "_could_use_a_new_link(task, file, failure) and", "False and"),
    # The downloads of a killed process stay its own for ever.
    "download-lease": (
        "models/files.py",
        "filter(due_at__lte=clock.now())",
        "filter(lease='', due_at__lte=clock.now())",
    ),
    # What a killed process was writing stays on the disk.
    "spool-sweep": ("storage/blobs.py", "> _SPOOL_IS_DEAD_AFTER:", "< 0:"),
}


def copy_without(safeguard, folder):
    """Put `folder` on PYTHONPATH to run the copy."""
    name, line, replacement = SAFEGUARDS[safeguard]
    path = shutil.copytree(Path(tasks_app.__file__).parent, folder / "tasks_app") / name
    source = path.read_text()
    assert source.count(line) == 1, f"{name} no longer has the line that this takes out"
    path.write_text(source.replace(line, replacement))
