"""What each kind of alert means, how much it matters, and how it is worded."""

from typing import NamedTuple
from urllib.parse import urlencode

from tasks_app.common.errors import Shortage
from tasks_app.models import Alert, Level
from tasks_app.rules.healthwords import counted
from tasks_app.rules.spending import WARNING_SHARE
from tasks_app.rules.statuses import FLAGS_BY_NAME, UNFINISHED, Status


class Kind(NamedTuple):
    label: str
    level: Level
    pending_for: float  # seconds for which its condition must last before an alert opens
    title: str
    advice: str
    resolved_title: str


POLLER_STOPPED = "poller_stopped"
PROVIDER_FAILING = "provider_failing"
KEY_REJECTED = "key_rejected"
JOBS_FAILING = "jobs_failing"
QUEUE_STALLED = "queue_stalled"
WEBHOOK_FAILING = "webhook_failing"
WEBHOOK_STOPPED = "webhook_stopped"
BACKGROUND_WORK_FAILED = "background_work_failed"
NO_ROOM = "no_room"
STORAGE_NOT_SHARED = "storage_not_shared"
BUDGET_NEARLY_USED = "budget_nearly_used"
BUDGET_REACHED = "budget_reached"
NO_PRICE = "no_price"  # a variant of BUDGET_REACHED
OUT_OF_CREDIT = "out_of_credit"  # a variant of KEY_REJECTED, whose silences and receivers have always covered a 402
OUTAGES = (POLLER_STOPPED, PROVIDER_FAILING, KEY_REJECTED)
ABOUT_WAITING_TASKS = (*OUTAGES, QUEUE_STALLED)
NOTIFIED_ONCE = (*ABOUT_WAITING_TASKS, JOBS_FAILING, NO_ROOM, BUDGET_NEARLY_USED, BUDGET_REACHED)
CAUSED_BY_OUTAGES = ("submit_uncertain", "read_failing", "client_deadline_exceeded", "result_missing")

KINDS = {
    POLLER_STOPPED: Kind(
        "Poller stopped",
        Level.URGENT,
        35,  # longer than a restart. It starts once the silence has lasted `SILENCE_MEANS_DEAD`
        "The poller has stopped",
        "No task is being sent or read. See the log, and start “longwatch worker” if none is running.",
        "The poller is running again",
    ),
    PROVIDER_FAILING: Kind(
        "Provider failing",
        Level.URGENT,
        10,
        "{subject} is failing",
        "Longwatch keeps trying, and carries on by itself when the provider answers. Do not submit again.",
        "{subject} is no longer failing",
    ),
    KEY_REJECTED: Kind(
        "Key rejected or out of credit",
        Level.URGENT,
        10,
        "{subject} rejects our key",
        "Check the key and what it may do. Tasks carry on once the key works.",
        "{subject} accepts our key again",
    ),
    JOBS_FAILING: Kind(
        "Jobs failing",
        Level.URGENT,
        60,  # a provider that restarts fails all that it was running, and then works
        "{subject} is failing nearly every job",
        "Each may be billed. Read their errors, and pause submits so that new tasks wait instead.",
        "{subject} is no longer failing its jobs",
    ),
    NO_ROOM: Kind(
        "Files cannot be stored",
        Level.URGENT,
        10,
        "The disk is nearly full, so no file is kept",
        "Free some space, enlarge the disk, or keep files for fewer days. The database needs what is left.",
        "The disk has room for files again",
    ),
    STORAGE_NOT_SHARED: Kind(
        "Storage not shared",
        Level.URGENT,
        120,  # time for each machine to be restarted with a new setting
        "The machines do not share one file storage",
        "A file that one keeps is missing on another. Give them all the same LONGWATCH_FILES_URL, "
        "then run “longwatch files move” on each.",
        "The machines share one file storage",
    ),
    QUEUE_STALLED: Kind(
        "Queue stands still",
        Level.PERSON,
        60,  # after a restart, the poller needs a moment to catch up
        "The queue at {subject} stands still",
        "The waiting tasks keep their turn. Do not submit them again.",
        "The queue at {subject} no longer stands still",
    ),
    BUDGET_NEARLY_USED: Kind(
        "Budget nearly used",
        Level.PERSON,
        0,
        f"{{subject}} has used {WARNING_SHARE:.0%} of its budget",
        "Check that this much was meant. If it was, an admin can raise the budget before it stops any work.",
        "{subject} has room in its budget again",
    ),
    BUDGET_REACHED: Kind(
        "Budget reached",
        Level.PERSON,
        0,
        "{subject} has reached its budget",
        "Check that this much was meant. Work goes on when the budget renews, or when an admin raises it.",
        "{subject} has room in its budget again",
    ),
    "submit_uncertain": Kind(
        "Submit uncertain",
        Level.PERSON,
        10,
        "{tasks} at {subject} may or may not have been accepted",
        "Look for each at the provider, then attach its id or abandon it. Nothing is sent again meanwhile.",
        "No submit to {subject} is uncertain any more",
    ),
    "unknown_status": Kind(
        "Unknown status",
        Level.PERSON,
        10,
        "{subject} gives an unknown status for {tasks}",
        "Map the word, which settles every task that has it.",
        "No task at {subject} has an unknown status any more",
    ),
    "not_found": Kind(
        "Not found",
        Level.PERSON,
        10,
        "{subject} cannot find {tasks}",
        "Check the account and the ids at the provider before you resubmit.",
        "No task at {subject} is missing any more",
    ),
    "needs_input": Kind(
        "Needs input",
        Level.PERSON,
        10,
        "{subject} is waiting for a person on {tasks}",
        "Respond at the provider.",
        "{subject} is no longer waiting for a person",
    ),
    "result_missing": Kind(
        "Result missing",
        Level.PERSON,
        60,
        "{subject} gave no result for {tasks} that succeeded",
        "Recheck, and compare the provider's last reply with its definition.",
        "No result from {subject} has been missing for a day",
    ),
    "result_partial": Kind(
        "Partial result",
        Level.PERSON,
        60,
        "{subject} gave only a part of the result for {tasks}",
        "Read each result, and order only what is lacking.",
        "No result from {subject} has been partial for a day",
    ),
    "file_not_kept": Kind(
        "File not kept",
        Level.PERSON,
        0,
        "A file from {subject} could not be kept for {tasks}",
        "The task's page says why. Try the files again before their links expire, or resubmit.",
        "No file from {subject} is missing any more",
    ),
    WEBHOOK_FAILING: Kind(
        "Webhook failing",
        Level.PERSON,
        0,
        "Webhook {subject} is not being received",
        "Each event is repeated for about a day, and can be replayed after that.",
        "Webhook {subject} is no longer failing",
    ),
    WEBHOOK_STOPPED: Kind(
        "Webhook stopped",
        Level.PERSON,
        0,
        "Webhook {subject} is stopped",
        "Its receiver answered 410 Gone. Events wait until an admin resumes the webhook or deletes it.",
        "Webhook {subject} is no longer stopped",
    ),
    BACKGROUND_WORK_FAILED: Kind(
        "Background work failed",
        Level.PERSON,
        0,
        "{subject} kept failing, and was given up",
        "The fault is in Longwatch or its machine. The log has the cause under job_failed, unless the process died.",
        "{subject} has worked since, or has not been given up for a day",
    ),
    "read_failing": Kind(
        "Reads failing",
        Level.NOTICE,
        60,
        "Reads of {tasks} at {subject} are failing",
        "Reads go on. This says nothing of the work itself.",
        "Reads at {subject} work again",
    ),
    "client_deadline_exceeded": Kind(
        "Past deadline",
        Level.NOTICE,
        10,
        "{tasks} at {subject} passed the deadline",
        "That is not a failure: slow reads go on, and catch a late finish.",
        "No task at {subject} is past its deadline any more",
    ),
}
_VARIANTS: dict[str, Kind] = {
    OUT_OF_CREDIT: KINDS[KEY_REJECTED]._replace(
        title="The account at {subject} is out of credit",
        advice="Top up the account. Tasks wait, and carry on by themselves.",
        resolved_title="The account at {subject} has credit again",
    ),
    NO_PRICE: KINDS[BUDGET_REACHED]._replace(
        title="The budget of {subject} holds {tasks} for lack of a price",
        advice="An admin enters the price on the provider's page. The tasks keep their turn.",
        resolved_title="No task at {subject} waits for a price any more",
    ),
    Shortage.CAP: KINDS[NO_ROOM]._replace(
        title="Files have reached their cap, so no more are kept",
        advice="Raise the cap, or keep files for fewer days.",
        resolved_title="There is room under the cap on files again",
    ),
    Shortage.STORAGE: KINDS[NO_ROOM]._replace(
        title="The file storage cannot be used",
        advice="Run “longwatch check”, which tries it and says what fails. Files are kept as soon as it works.",
        resolved_title="The file storage works again",
    ),
}


def kind_of(alert: Alert) -> Kind:
    return _VARIANTS.get(alert.variant) or KINDS[alert.kind]


def title_of(alert: Alert) -> str:
    """Returns the alert's title. It counts the present tasks while the alert is open, and their peak after that."""
    tasks = alert.tasks if alert.tasks and not alert.resolved_at else alert.most_tasks
    return kind_of(alert).title.format(subject=alert.subject, tasks=counted(tasks))


def path_of(alert: Alert) -> str:
    """Returns the path of the page that shows what the alert is about, which is mostly a list of its tasks."""
    if alert.kind in (BACKGROUND_WORK_FAILED, NO_ROOM, STORAGE_NOT_SHARED, BUDGET_NEARLY_USED, BUDGET_REACHED):
        return alert.page or "/alerts/"
    if alert.kind in (WEBHOOK_FAILING, WEBHOOK_STOPPED):
        return f"/webhooks/{alert.subject}/"
    query = {"provider": alert.subject} if alert.subject else {}
    if alert.kind in FLAGS_BY_NAME:
        query |= {"flag": alert.kind, "attention": "yes"}
    elif alert.kind == JOBS_FAILING:
        query |= {"status": f"{Status.FAILED},{Status.EXPIRED}"}
    elif alert.kind == QUEUE_STALLED:
        query |= {"status": Status.PENDING, "attention": "stalled"}
    else:
        query |= {"status": ",".join(status for status in Status if status in UNFINISHED)}
    return f"/tasks/?{urlencode(query, safe=',')}"
