from django.urls import include, path

urlpatterns = [
    path("", include("tasks_app.api.urls")),
    path("", include("tasks_app.gateway.urls")),
    path("", include("tasks_app.web.urls")),
]

handler400 = "tasks_app.web.problems.bad_request"
handler403 = "tasks_app.web.problems.forbidden"
handler404 = "tasks_app.web.problems.not_found"
handler500 = "tasks_app.web.problems.server_error"
