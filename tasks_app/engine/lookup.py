"""Finding tasks from what people paste."""

import re
from urllib.parse import unquote

from django.db.models import Q, QuerySet

from tasks_app.models import SearchKey, Task
from tasks_app.rules.limits import MAX_ID_LENGTH
from tasks_app.rules.text import folded, storable, trimmed

_QUOTES = "\"'`“”‘’«»「」<>"


def matching(tasks: QuerySet[Task], pasted: str) -> QuerySet[Task]:
    """Those whose own id, reference or any attempt's provider id has the text, or is a part of the pasted URL."""
    text = storable(folded(trimmed(pasted).strip(_QUOTES)))[:MAX_ID_LENGTH]
    if not text:
        return tasks
    found = Q(text__contains=text)
    if re.match(r"https?://", text):
        found |= Q(text__in=_ids_in_url(text))
    return tasks.filter(pk__in=SearchKey.objects.filter(found).values("task_id"))


def _ids_in_url(url: str) -> set[str]:
    """Each run of path segments, since some ids hold slashes, and each value in the query."""
    path, *rest = re.split(r"[?#&]", url)
    segments = path.split("/")[3:33]
    runs = ("/".join(segments[start:end]) for end in range(len(segments) + 1) for start in range(end))
    return {storable(folded(unquote(part))) for part in (*runs, *(pair.rpartition("=")[2] for pair in rest))}
