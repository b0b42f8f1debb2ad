from django.urls import path

from tasks_app.web.files import results, shared, uploads

_RESULT_FILE = "tasks/<str:uid>/files/<int:attempt>/<int:number>/"

urlpatterns = [
    path("shared/<str:secret>/<str:name>", shared.shared_file, name="shared_file"),
    path(_RESULT_FILE, results.content, name="result_file"),
    path(f"{_RESULT_FILE}links/", results.links, name="file_links"),
    path("files/", uploads.receive, name="uploads"),
    path("files/<str:uid>/", uploads.content, name="upload"),
    path("files/<str:uid>/about/", uploads.about, name="upload_about"),
]
