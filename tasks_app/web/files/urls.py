from django.urls import path

from tasks_app.web.files import shared

urlpatterns = [
    path("shared/<str:secret>/<str:name>", shared.shared_file, name="shared_file"),
]
