"""What each action's effect depends on, as the stamp that its form carries (see `common.stamps`)."""

from tasks_app.common.stamps import stamp_of
from tasks_app.models import Task, clock
from tasks_app.rules.roles import Action
from tasks_app.tasks.describe import facts_of, order_warning
from tasks_app.tasks.orders import order_of


def stamp_for(action: Action, task: Task) -> str:
    """Sums up what the action's dialog says of the task. It is "" where the attempt and the gate say it all.

    Attach's stamp is of the job that was shown, and comes from `id_holders`.
    """
    match action:
        case Action.RETRY:  # whether it is billed, and whether the work may be paid for twice
            in_place = facts_of(task, clock.now()).retries_in_place
            return stamp_of(in_place, _is_done_elsewhere(task))
        case Action.RESUBMIT:
            return stamp_of(_is_done_elsewhere(task))
        case Action.CANCEL:  # whether there is a job to stop
            return stamp_of("" if task.retry_due else task.provider_task_id)
        case Action.EXTEND:  # two people would each add their time
            return stamp_of(task.deadline_at)
        case Action.ABANDON:  # whether paid work may go on
            return stamp_of(task.provider_task_id, task.may_be_accepted or task.sending)
        case Action.DETACH:
            return stamp_of(task.provider_task_id)
        case _:
            return ""


def _is_done_elsewhere(task: Task) -> bool:
    return bool(order_warning(order_of(task)))
