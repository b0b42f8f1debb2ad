"""A person's uploads for inputs. static/js/uploads.js makes these requests."""

from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from tasks_app.api.file_transfers import receive_upload
from tasks_app.common.errors import NotFound
from tasks_app.common.sizes import size_in_words
from tasks_app.common.text import storable
from tasks_app.files import serving, uploads
from tasks_app.models import InputFile, Upload
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.taskpage.page import number_in


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def receive(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Stores the body of a POST. A GET only asks whether it would, since a browser hears no refusal while it sends."""
    name = request.GET.get("name", "")
    if request.method == "POST":
        return _described(receive_upload(request, actor, name), status=201)
    uploads.check(actor, name, number_in(request, "size") or 0)
    return HttpResponse(status=204)


@requires(Role.OPERATOR)
@require_safe
def content(request: HttpRequest, actor: Actor, uid: str) -> HttpResponseBase:
    upload, as_download = _find(actor, uid), "download" in request.GET
    return serving.file_response(request, upload.blob, upload.name, upload.content_type, as_download=as_download)


@requires(Role.OPERATOR)
@require_safe
def about(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    return _described(_find(actor, uid))


def _find(actor: Actor, uid: str) -> Upload:
    """Finds an upload that is the actor's own, or is part of a task's input."""
    in_reach = Q(owner=actor.name) | Exists(InputFile.objects.filter(upload=OuterRef("pk")))
    if upload := Upload.objects.filter(in_reach, uid=storable(uid)).select_related("blob").first():
        return upload
    raise NotFound("You have not uploaded this file, or it has been deleted.")


def _described(upload: Upload, status: int = 200) -> JsonResponse:
    described = {
        "id": upload.uid,
        "name": upload.name,
        "type": upload.content_type,
        "bytes": upload.blob.size,
        "size": size_in_words(upload.blob.size),
        "url": reverse("upload", args=[upload.uid]),
    }
    return JsonResponse(described, status=status)
