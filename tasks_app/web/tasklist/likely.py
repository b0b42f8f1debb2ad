"""The likely jobs of uncertain submits, which the queue and the attach dialog load once they are on screen."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from tasks_app.common.jsontext import compact
from tasks_app.common.text import storable
from tasks_app.models import Task
from tasks_app.rules.likely_jobs import Match, stands_out
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks import likely_jobs
from tasks_app.tasks.id_holders import IdHolders
from tasks_app.tasks.likely_jobs import Survey
from tasks_app.web.guard import requires
from tasks_app.web.tasklist.paging import PAGE_SIZE

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Offer:
    """One job, with what its buttons post."""

    task: Task
    match: Match

    @property
    def seconds_apart(self) -> int:
        return round(abs(self.match.seconds_after or 0))

    @property
    def to_show(self) -> str:
        return compact(self._fields)

    @property
    def to_attach(self) -> str:
        """Its stamp says that no task has the id."""
        stamp = IdHolders(self.task, self.match.job.id, []).stamp
        return compact(self._fields | {"stamp": stamp})

    @property
    def _fields(self) -> dict[str, object]:
        contested = {"contested": 1} if self.match.rivals else {}
        return {"attempt": self.task.attempt, "provider_task_id": self.match.job.id, **contested}


@dataclass(frozen=True)
class Offers:
    task: Task
    survey: Survey

    @property
    def all(self) -> list[Match]:
        return self.survey.matches.get(self.task.uid, [])

    @property
    def shown(self) -> list[Offer]:
        return [Offer(self.task, match) for match in self.all[:_MOST_SHOWN]]

    @property
    def one_stands_out(self) -> bool:
        return self.survey.went_far_enough and stands_out(self.all)


@requires(Role.OPERATOR)
@require_POST
def offer(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Fills in the likely jobs of the posted tasks, which are of one provider."""
    uids = [storable(uid) for uid in request.POST.getlist("task")[:PAGE_SIZE]]
    posted = list(Task.objects.with_context().filter(uid__in=uids))
    tasks = [it for it in posted if it.provider_id == posted[0].provider_id and likely_jobs.can_be_offered_for(it)]
    survey = likely_jobs.survey(actor, tasks[0].provider, tasks) if tasks else None
    context = {
        "entries": [(task, Offers(task, survey) if survey and task in tasks else None) for task in posted],
        "in_a_dialog": "in_a_dialog" in request.POST,
    }
    return render(request, "tasks/likely_jobs.html", context)
