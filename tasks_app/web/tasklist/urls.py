from django.urls import path

from tasks_app.web.tasklist import listing

urlpatterns = [
    path("tasks/", listing.task_list, name="tasks"),
]
