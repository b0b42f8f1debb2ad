"""Where a reply seems to keep its id, status, result and error. These are offered to a person, never applied."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tasks_app.common.jsontext import is_number

_MOST_NODES, _DEEPEST, _MOST_OFFERED = 2000, 8, 3
_SURE = 6  # the score from which a path is more than a guess

_STATUS_WORDS = re.compile(
    r"queue|pend|wait|submit|start|run|process|progress|succe|complet|done|finish|ready|fail|error|cancel|expire"
)
_SAYS_ALL_IS_WELL = {"", "0", "200", "ok", "success", "succeeded", "none"}
_WORK = {"task", "job", "request", "prompt", "operation", "generation", "prediction", "batch", "run", "video"}
_ERRORS = {"error", "errors", "err", "failure", "fail", "failed", "exception", "fault"}
_MESSAGES = {"message", "msg", "reason", "detail", "details"}
RESULTS = {"result", "results", "output", "outputs", "response", "artifacts", "assets", "generations"}
MEDIA = {"video", "videos", "image", "images", "audio", "file", "files", "content", "download", "url", "urls", "uri"}
NOT_OUTPUT = {"input", "inputs", "request", "params", "parameters", "webhook", "callback", "usage", "metrics"}
ABOUT_THE_API = {"status", "cancel", "get", "stream", "polling", "self"}


@dataclass(frozen=True)
class Suggestion:
    expression: str
    value: Any  # what it gives in this reply
    sure: bool


@dataclass(frozen=True)
class _Node:
    """One value somewhere in a reply."""

    expression: str
    value: Any
    words: tuple[str, ...]  # of its own key: "taskId" has "task" and "id"
    above: frozenset[str]  # the words of the keys that lead to it
    depth: int

    @property
    def is_word(self) -> bool:
        return isinstance(self.value, str | int) and not isinstance(self.value, bool) and self.value != ""

    def ends_in(self, *words: str) -> bool:
        return bool(self.words) and self.words[-1] in words


def paths(body: Any, role: str) -> list[Suggestion]:
    """The likeliest expressions for one of ROLES, best first. `body` is a parsed reply."""
    scored = []
    for node in _nodes(body):
        score = ROLES[role](node)
        if score > 0:
            scored.append((score - node.depth / 10, node))  # at equal scores the outer one wins
    best = sorted(scored, key=lambda pair: -pair[0])[:_MOST_OFFERED]
    return [Suggestion(node.expression, node.value, score >= _SURE) for score, node in best]


def likeliest_result(body: Any) -> str:
    """The likeliest expression that gives a result in this reply. Empty if there is none."""
    return next((found.expression for found in paths(body, "result") if found.value), "")


def progress_scale(expression: str, value: Any) -> int | None:
    """What a progress seems to be out of: 1 for 0.45, and 100 for 45. None where the value could be either."""
    if not is_number(value) or not 0 < value <= 100:
        return None
    if value > 1 or "percent" in expression.lower():
        return 100
    return 1 if isinstance(value, float) else None


def _nodes(body: Any) -> Iterator[_Node]:
    """Walks a reply, outer values first. Of a list, only the first item is visited."""
    waiting = deque([_Node("body", body, (), frozenset(), 0)])
    for _ in range(_MOST_NODES):
        if not waiting:
            return
        node = waiting.popleft()
        yield node
        above, depth = node.above | set(node.words), node.depth + 1
        if isinstance(node.value, list) and node.value and depth <= _DEEPEST:
            waiting.append(_Node(f"{node.expression}[0]", node.value[0], (), above, depth))
        elif isinstance(node.value, dict) and depth <= _DEEPEST:
            for key in [key for key in node.value if len(key) <= 100][:_MOST_NODES]:
                waiting.append(_Node(f"{node.expression}.{step_to(key)}", node.value[key], words_of(key), above, depth))


def step_to(key: str) -> str:
    """A key, as an expression must spell it."""
    return key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)


def words_of(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key))


def _id(node: _Node) -> float:
    if not node.is_word or node.above & NOT_OUTPUT:
        return 0
    if node.words == ("name",):
        return 8 if "operations/" in str(node.value) else 1
    if node.words == ("request", "id"):
        return 6.5  # a job's id at some providers, and a trace id beside the real one at others
    key = "".join(node.words)
    if key.endswith("id") and key.removesuffix("id") in _WORK:
        return 10
    if node.words in (("id",), ("uuid",)):
        return 8
    return 2 if node.ends_in("id", "uuid") else 0


def _status(node: _Node) -> float:
    if isinstance(node.value, bool):
        return 5 if node.ends_in("done", "finished", "completed", "complete", "ready") else 0
    if not node.is_word or len(str(node.value)) > 60 or node.above & NOT_OUTPUT:
        return 0
    named = node.ends_in("status", "state", "phase", "stage")
    sounds_like_one = bool(_STATUS_WORDS.search(str(node.value).lower())) and " " not in str(node.value)
    if node.above & _ERRORS or node.ends_in(*_MESSAGES) or (isinstance(node.value, int) and node.value >= 100):
        return 1 if named else 0  # an envelope's "success" or 200 speaks of the call, not of the task
    score = 2 if sounds_like_one else 0
    if named:
        # Where both an envelope and the task inside it have a status, the task's is meant.
        inside_the_task = node.depth == 2 and node.above & ({"data", "output"} | _WORK)
        score += 8 if inside_the_task else 7
    elif "status" in node.words:
        score += 3
    return score


def _result(node: _Node) -> float:
    if not node.words or node.above & NOT_OUTPUT or {*node.words} & NOT_OUTPUT or isinstance(node.value, int | float):
        return 0
    named = 0
    if node.ends_in(*RESULTS):
        named = 7
    elif {*node.words} & (RESULTS | MEDIA):
        named = 4
    if node.value in (None, "", [], {}):
        return named / 2
    if node.ends_in("id", "type", "format", "status", "state"):
        return 0
    inside = list(_nodes(node.value))
    if any(_status(child) >= 9 for child in inside if child.depth == 1):
        return named / 4  # it wraps the whole task
    if any({*child.words} & ABOUT_THE_API for child in [node, *inside] if isinstance(child.value, str)):
        return named / 4
    holds_a_link = any(isinstance(child.value, str) and child.value.startswith("http") for child in inside)
    return named + 3 if holds_a_link else named


def _error(node: _Node) -> float:
    words = {*node.words}
    if isinstance(node.value, bool) or node.above & NOT_OUTPUT or node.ends_in("at", "time", "count"):
        return 0
    if words & _ERRORS and not isinstance(node.value, int | float):
        named = 5 if node.ends_in("code", "type", "id") else 9
        return named if node.value else named / 2
    says_something = isinstance(node.value, str) and node.value.lower() not in _SAYS_ALL_IS_WELL
    if words & _MESSAGES and says_something:
        return 7 if node.above & _ERRORS else 5
    return 0


def _error_code(node: _Node) -> float:
    if not node.ends_in("code", "type") or not node.is_word or str(node.value).lower() in _SAYS_ALL_IS_WELL:
        return 0
    if {*node.words, *node.above} & _ERRORS:
        return 9 if node.ends_in("code") else 7
    return 4 if node.ends_in("code") else 0


def _progress(node: _Node) -> float:
    named = {*node.words} & {"progress", "percent", "percentage"}
    return 8 if named and is_number(node.value) and not node.above & NOT_OUTPUT else 0


# Each scores how likely a value is to play that role. 0 rules it out.
ROLES: dict[str, Callable[[_Node], float]] = {
    "id": _id,
    "status": _status,
    "result": _result,
    "error": _error,
    "error_code": _error_code,
    "progress": _progress,
}
