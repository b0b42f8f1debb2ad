"""Each feature keeps its own `urlpatterns`, with whole paths."""

from django.urls import include, path

urlpatterns = [
    path("", include("tasks_app.web.session")),
]
