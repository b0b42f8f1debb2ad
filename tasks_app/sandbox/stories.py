"""What becomes of a job at the sandbox. It follows from the request and the job's age alone."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum, auto
from random import Random
from typing import Any

from tasks_app.sandbox import files, sound
from tasks_app.sandbox.picture import SCENES

RETIRED_MODEL = "lumen-1"
UNLISTED_WORD = "finalized"
_CANCEL_TAKES = 2
_READS_FAIL_FOR = 150


class Story(StrEnum):
    """What happens to a job. A prompt asks for one by naming it in square brackets: "A red kite [long-queue]"."""

    SUCCESS = "quick-success"
    LONG_QUEUE = "long-queue"
    LONG_RUN = "long-run"
    LATE = "late-finish"
    TRANSIENT = "transient-failure"
    PERMANENT = "permanent-failure"
    ODD_ERROR = "missed-error"
    UNKNOWN_WORD = "unknown-word"
    FAILING_READS = "failing-reads"
    VANISHES = "vanished-id"
    LOST_ANSWER = "uncertain-submit"
    FOUND = "found-submit"
    RETIRED = "retired-model"
    DEAD_LINK = "dead-link"
    LOST_FILE = "lost-file"


UNANSWERED = (Story.LOST_ANSWER, Story.FOUND)  # the job is made, and its submit gets a 504
# Bad luck, which a second try of the same request does not have.
_ONCE_ONLY = {*UNANSWERED, Story.TRANSIENT, Story.VANISHES, Story.FAILING_READS, Story.LOST_FILE}
_FAILURES = {
    Story.TRANSIENT: {"error": {"code": "GPU_PREEMPTED", "message": "The worker was preempted. Try again."}},
    Story.PERMANENT: {
        "error": {"code": "PROMPT_REJECTED", "message": "The prompt was rejected. Take out the words in brackets."}
    },
    Story.RETIRED: {"error": {"code": "MODEL_UNAVAILABLE", "message": "No worker could load the model."}},
    # Not where the demo's definition looks for an error.
    Story.ODD_ERROR: {"failure": {"code": "BAD_AUDIO", "message": "The recording has no audio stream."}},
}


class JobState(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()


@dataclass(frozen=True)
class Service:
    """One pretend provider: its status words, its speed and its limits."""

    words: dict[JobState, str]
    usual_seconds: float
    honours_keys: bool
    most_running: int | None = None  # it answers 429 to more
    credits: int | None = None  # what it charges for a job, if its replies say so


def _words(*words: str) -> dict[JobState, str]:
    return dict(zip(JobState, words, strict=True))


SERVICES = {
    "images": Service(_words("queued", "handling", "success", "fail", "canceled"), 4, honours_keys=True),
    "video": Service(
        _words("PENDING", "RENDERING", "SUCCEEDED", "FAILED", "CANCELLED"), 16, honours_keys=False, credits=38
    ),
    "speech": Service(_words("waiting", "in_progress", "completed", "failed", "cancelled"), 8, honours_keys=True),
    "music": Service(_words("queued", "composing", "done", "error", "canceled"), 20, honours_keys=True, most_running=4),
}


def story_of(request: dict[str, Any], *, seen_before: bool) -> Story:
    """Returns the story that a request asks for. One that is only bad luck does not happen to it twice."""
    if request.get("model") == RETIRED_MODEL:
        return Story.RETIRED
    named = re.findall(r"\[\s*([\w-]{1,30})\s*\]", str(request.get("prompt", "")).lower())
    story = next((story for story in Story if story in named), Story.SUCCESS)
    return Story.SUCCESS if seen_before and story in _ONCE_ONLY else story


def scene_of(request: dict[str, Any]) -> str:
    """Returns the landscape that a prompt names, or ""."""
    return next((scene for scene in SCENES if scene in str(request.get("prompt", "")).lower()), "")


@dataclass
class Job:
    id: str
    service: str
    story: str
    created: float
    request_digest: str
    label: str = ""
    key: str = ""
    cancelled: float | None = None
    scene: str = ""
    has_given_links: bool = False
    note: str = ""  # the caller's, which the list echoes
    input: dict[str, Any] | None = None

    def is_forgotten(self, now: float) -> bool:
        return self.story == Story.VANISHES and now - self.created > 4

    def is_unreadable(self, now: float) -> bool:
        return self.story == Story.FAILING_READS and 2 < now - self.created < _READS_FAIL_FOR

    def state(self, now: float) -> JobState:
        starts, ends = self._times()
        if self.cancelled and self.cancelled + _CANCEL_TAKES < min(now, ends):
            return JobState.CANCELLED
        if now < ends:
            return JobState.QUEUED if now < starts else JobState.RUNNING
        return JobState.FAILED if self.story in _FAILURES else JobState.SUCCEEDED

    def word(self, now: float) -> str:
        state = self.state(now)
        unlisted = state is JobState.SUCCEEDED and self.story == Story.UNKNOWN_WORD
        return UNLISTED_WORD if unlisted else SERVICES[self.service].words[state]

    def reply(self, now: float, base_url: str) -> dict[str, Any]:
        starts, ends = self._times()
        details: dict[JobState, dict[str, Any]] = {
            JobState.QUEUED: {"queue_position": math.ceil((starts - now) / 3)},
            JobState.RUNNING: {"progress": int(100 * (now - starts) / (ends - starts))},
            JobState.SUCCEEDED: {"progress": 100, "output": self._output(now, base_url)},
            JobState.FAILED: _FAILURES.get(Story(self.story), {}),
        }
        reply = {"id": self.id, "status": self.word(now), **details.get(self.state(now), {})}
        credits, has_ended = SERVICES[self.service].credits, self.state(now) not in (JobState.QUEUED, JobState.RUNNING)
        return reply | {"credits": credits} if credits and has_ended else reply

    def as_listed(self, now: float, base_url: str) -> dict[str, Any]:
        return self.reply(now, base_url) | {"note": self.note, "input": self.input, "created_at": self.created}

    def _output(self, now: float, base_url: str) -> dict[str, Any]:
        is_stale = self.story == Story.DEAD_LINK and not self.has_given_links
        signed_at = now - 2 * files.LINKS_LAST if is_stale else now
        links = {kind: files.link(base_url, f"{self.id}.{kind}", signed_at) for kind in files.CONTENT_TYPES}
        if self.service == "images":
            return {"url": links["png"], "format": "png"}
        if self.service == "video":
            return {"poster_url": links["png"], "frames": 120}
        if self.service == "music":
            return {"cover_url": links["png"], "audio_url": links["wav"], "seconds": sound.SECONDS}
        return {"language": "en", "text": " ".join(text for _, text in files.CALL), "segments_url": links["jsonl"]}

    def _times(self) -> tuple[float, float]:
        """Returns when the job starts, and when it ends."""
        random = Random(self.id)
        queue = random.uniform(0.3, 1.5)
        work = SERVICES[self.service].usual_seconds * random.lognormvariate(0, 0.25)
        if self.story == Story.LONG_QUEUE:
            queue = random.uniform(70, 110)
        work = {Story.LONG_RUN: 240, Story.LATE: 32, Story.VANISHES: 60}.get(Story(self.story), work)
        return self.created + queue, self.created + queue + work
