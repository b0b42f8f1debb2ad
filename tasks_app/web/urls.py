"""Each feature keeps its own `urlpatterns`, with whole paths."""

from django.conf import settings
from django.urls import include, path

urlpatterns = [
    path("", include("tasks_app.web.files.urls")),
    path("", include("tasks_app.web.checklist.views")),
    path("", include("tasks_app.web.checklist.words")),
    path("", include("tasks_app.web.profiles.views")),
    path("", include("tasks_app.web.access.urls")),
    path("", include("tasks_app.web.batches.urls")),
    path("", include("tasks_app.web.demo")),
    path("", include("tasks_app.web.integrations.alerts")),
    path("", include("tasks_app.web.integrations.channels")),
    path("", include("tasks_app.web.integrations.webhooks")),
    path("", include("tasks_app.web.live.socket")),
    path("", include("tasks_app.web.lookup")),
    path("", include("tasks_app.web.overview.views")),
    path("", include("tasks_app.web.providers.urls")),
    path("", include("tasks_app.web.queue.views")),
    path("", include("tasks_app.web.session")),
    path("", include("tasks_app.web.spend.views")),
    path("", include("tasks_app.web.tasklist.urls")),  # before a task's page, which would take /tasks/new/ for an id
    path("", include("tasks_app.web.taskpage.urls")),
    path("", include("tasks_app.web.upkeep.urls")),
]
if settings.SSO:
    urlpatterns.append(path("", include("tasks_app.web.sso")))
