"""The list as a gallery, in which one file stands for each task."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Case, Count, F, Q, When, Window
from django.db.models.functions import RowNumber

from tasks_app.files import sharing
from tasks_app.models import FileState, ResultFile, Task
from tasks_app.rules.roles import Actor
from tasks_app.web.files import cards
from tasks_app.web.files.cards import Card


@dataclass(frozen=True)
class Tile:
    task: Task
    cover: Card | None = None  # None where the reader may not see its files
    count: int = 0


def tiles_of(tasks: Sequence[Task], actor: Actor) -> list[Tile]:
    """Each task's cover is its newest attempt's first picture or video, else its first kept file, else its first."""
    is_kept = Q(state=FileState.KEPT)
    is_visual = Q(content_type__startswith="image/") | Q(content_type__startswith="video/")
    rank = Case(When(is_kept & is_visual, then=0), When(is_kept, then=1), default=2)
    ranked = sharing.files_in_reach(actor, tasks).annotate(
        place=Window(RowNumber(), partition_by=F("task_id"), order_by=[F("attempt").desc(), rank.asc(), "number"]),
        count=Window(Count("*"), partition_by=F("task_id")),
    )
    counts = dict(ranked.filter(place=1).values_list("pk", "count"))  # keys alone, since a link can be long
    covers = {file.task_id: file for file in ResultFile.objects.filter(pk__in=counts)}
    return [
        Tile(task, cards.of_result_file(task.uid, file), counts[file.pk])
        if (file := covers.get(task.pk))
        else Tile(task)
        for task in tasks
    ]
