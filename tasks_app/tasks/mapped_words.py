"""After a definition changes, the tasks under an unknown word are judged again, since it may now be mapped."""

from tasks_app.background import jobs
from tasks_app.models import Task
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import read
from tasks_app.tasks.transaction import open_transaction

_BATCH = 200


@jobs.job("Applying a mapped status word", "/tasks/?flag=unknown_status")
def settle(provider_id: int) -> float | None:
    """Judges a batch of them by the provider's newest definition."""
    with open_transaction([provider_id]) as tx:
        if provider_id not in tx.states:
            return None
        flagged = Task.objects.flagged(Flag.UNKNOWN_STATUS).filter(provider_id=provider_id)
        tasks = tx.load(flagged.exclude(judged_version=tx.account(provider_id).version)[:_BATCH])
        for task in tasks:
            read.judge_stored_word(tx, task)
    return 0 if len(tasks) == _BATCH else None
