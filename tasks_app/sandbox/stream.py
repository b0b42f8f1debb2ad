"""The demo's tasks: each story once, then a mix in which most succeed. Brisk at first, then slow, then over."""

import contextlib
import logging
import threading
from dataclasses import dataclass
from random import Random
from typing import Any

from django.db import DatabaseError, connection

from tasks_app.common.errors import Problem
from tasks_app.models import Task
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import Status
from tasks_app.sandbox import backlog, batch
from tasks_app.sandbox.setup import DEMO, demo_providers
from tasks_app.sandbox.stories import RETIRED_MODEL, Story
from tasks_app.tasks import actions, create

logger = logging.getLogger("longwatch")

TASKS_A_RUN = 1000  # which also bounds the disk that their files take
_BRISK_TASKS = 240
_FIRST_ORDER = 10442
_CANCEL_AFTER = 30  # tasks
_CANCELLED = "cancelled-by-customer"

_SUBJECTS = ("A ceramic teapot", "A walnut desk lamp", "A red kite", "A pair of trail shoes", "A linen armchair")
_SETTINGS = ("on a misty hillside at dawn", "among sand dunes at dusk", "beside a mountain lake", "on a quiet coast")
_LOOKS = (
    "soft natural light",
    "room for a headline",
    "muted colours",
    "no people",
    "shallow focus",
    "film grain",
    "a low angle",
    "long shadows",
    "a clear sky",
    "sharp detail",
    "warm tones",
    "no lettering",
)
_TOPICS = (
    "a late parcel",
    "a refund",
    "a new address",
    "a gift card",
    "the warranty",
    "a missing part",
    "opening hours",
    "a repair",
    "an invoice",
    "a second delivery",
    "the returns label",
    "a discount code",
)


@dataclass(frozen=True)
class Workload:
    provider: str
    name: str
    parameters: dict[str, tuple[Any, ...]]
    prompt: str = "{subject} {setting}"
    details: tuple[str, ...] = _LOOKS


_MODELS = ("lumen-2", "lumen-2-turbo")
PHOTO = Workload(
    "demo-images", "product-photo", {"model": _MODELS, "size": ("1024x1024", "1536x1024"), "steps": (20, 40)}
)
UPSCALE = Workload("demo-images", "upscale", {"model": _MODELS, "scale": (2, 4)})
VIDEO = Workload(
    "demo-video", "text-to-video", {"model": ("reel-3",), "resolution": ("720p", "1080p"), "fps": (24, 30)}
)
CALL = Workload(
    "demo-speech",
    "transcribe",
    {"model": ("scribe-large", "scribe-small"), "language": ("en", "es", "de"), "diarize": (True, False)},
    "A customer's call to the support line, which may mention an order",
    _TOPICS,
)

_OPENING: list[tuple[Workload, str]] = [
    (PHOTO, Story.SUCCESS),
    (VIDEO, Story.LATE),
    (CALL, Story.LONG_QUEUE),
    (PHOTO, Story.TRANSIENT),
    (PHOTO, Story.PERMANENT),
    (CALL, Story.UNKNOWN_WORD),
    (CALL, Story.FAILING_READS),
    (UPSCALE, Story.VANISHES),
    (VIDEO, Story.LOST_ANSWER),
    (UPSCALE, Story.LONG_RUN),
    (UPSCALE, _CANCELLED),
    (CALL, Story.ODD_ERROR),
    (PHOTO, Story.RETIRED),
    (PHOTO, Story.DEAD_LINK),
    (PHOTO, Story.LOST_FILE),
    (CALL, Story.FOUND),
]
# Dealt like a deck of cards, so that every round has these shares. One task with failing reads a round is too few to
# make Longwatch back off from the provider.
_ROUND: list[tuple[Workload, str]] = [
    *[(PHOTO, "")] * 38,
    *[(UPSCALE, "")] * 14,
    *[(VIDEO, "")] * 32,
    *[(CALL, "")] * 18,
    *[(PHOTO, Story.RETIRED)] * 6,
    *[(CALL, Story.ODD_ERROR)] * 3,
    *[(CALL, Story.LONG_QUEUE)] * 2,
    (PHOTO, Story.TRANSIENT),
    (UPSCALE, Story.TRANSIENT),
    (UPSCALE, Story.LONG_RUN),
    (PHOTO, Story.PERMANENT),
    (CALL, Story.UNKNOWN_WORD),
    (CALL, Story.FAILING_READS),
]


def order_number(number: int) -> create.NewTask:
    """Returns the stream's task of this number, which is the same in every run."""
    if number < len(_OPENING):
        workload, story = _OPENING[number]
    else:
        deal, place = divmod(number - len(_OPENING), len(_ROUND))
        workload, story = Random(deal).sample(_ROUND, len(_ROUND))[place]
    random = Random(f"order {number}")
    reference = f"order {_FIRST_ORDER + number}"
    request = {name: random.choice(values) for name, values in workload.parameters.items()}
    if story == Story.RETIRED:
        request["model"] = RETIRED_MODEL
    named = {Story.RETIRED: "", _CANCELLED: Story.LONG_RUN}.get(story, story)
    prompt = _prompt(random, workload, f" [{named}]" if named else "")
    tags = [random.choice(("web-shop", "mobile-app", "partner-api")), *([str(story)] if story else [])]
    request |= {"prompt": prompt, "label": reference}
    return create.NewTask(workload.provider, request, workload=workload.name, reference=reference, tags=tags)


def _prompt(random: Random, workload: Workload, ending: str) -> str:
    """Makes up a prompt.

    Its length is drawn first, or the checklist would rightly find that the longer prompts are those that fail.
    """
    length = random.randint(100, 190)
    text = workload.prompt.format(subject=random.choice(_SUBJECTS), setting=random.choice(_SETTINGS))
    for detail in random.sample(workload.details, len(workload.details)):
        if len(f"{text}, {detail}{ending}") <= length:
            text += f", {detail}"
    return text + ending


def seconds_after(number: int) -> float:
    """Returns how long the stream waits after sending this task."""
    if number < len(_OPENING):
        return 0.1
    return 0.7 if number < _BRISK_TASKS else 5


def tasks_sent() -> int:
    return Task.objects.filter(provider__in=demo_providers(), created_by=DEMO.name).count()


def send(number: int) -> bool:
    """Creates the task of this number. Returns False once the demo has been removed."""
    if not (names := set(demo_providers().values_list("name", flat=True))):
        return False
    # A person may have archived the provider, changed it so that it takes no such task, or cancelled the task first.
    with contextlib.suppress(Problem):
        if (order := order_number(number)).provider in names:
            create.create_task(DEMO, order)
        if number == _CANCEL_AFTER:
            unwanted = Task.objects.filter(provider__in=demo_providers(), tags__name=_CANCELLED)
            for task in unwanted.exclude(status=Status.CANCELLED):
                actions.act(DEMO, task, actions.ActionRequest(Action.CANCEL, "The customer cancelled the order."))
    return True


def run(until: int, stop: threading.Event) -> None:
    """Sends tasks, from where the last run ended up to the number `until`."""
    for number in range(tasks_sent(), until):
        try:
            if not send(number):
                break
            if number >= len(_OPENING):
                backlog.top_up()
                batch.add()
        except DatabaseError as error:
            logger.warning("demo_task_skipped", extra={"fields": {"because": str(error)}})
            connection.close()
        if stop.wait(seconds_after(number)):
            break
    connection.close()
