"""The lists of tasks on the pages for erasure and retention."""

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from tasks_app.models import Task

PAGE_SIZE = 50


def page_of(request: HttpRequest, tasks: QuerySet[Task]) -> Page[Task]:
    """The page that the address asks for, newest first."""
    listed = tasks.select_related("provider", "owner", "resubmitted_as", "resubmitted_from").order_by("-pk")
    return Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
