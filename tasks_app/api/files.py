"""The API's calls on files: uploading an input's, and getting and sharing a result's."""

from datetime import datetime
from typing import Annotated

import ninja
from django.http import HttpResponseBase
from ninja import Path, Query, Router
from pydantic import BaseModel, Field

from tasks_app.api.base import ERRORS, ApiRequest, ErrorReply, Strict, StrictQuery
from tasks_app.api.file_transfers import receive_upload
from tasks_app.api.tasks import find_task
from tasks_app.common.numbers import NotABoolean
from tasks_app.files import serving, sharing

router = Router(tags=["files"])

Number = Annotated[int, Path(ge=0, lt=2**31, description="Its place in the task's `files`, from 0.")]
_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_ERRORS = {**ERRORS, frozenset({410, 507}): ErrorReply}


class Naming(StrictQuery):
    name: str = Field(description="The file's name, which some providers go by.")


class UploadObject(BaseModel):
    id: str = Field(description='Write `{"$file": ID}` anywhere in an input.')
    name: str
    content_type: str
    size: int
    sha256: str


class NewLink(Strict):
    seconds: Annotated[float, NotABoolean] = Field(86400, description="How long it lasts: a week at most.")


class LinkObject(BaseModel):
    url: str = Field(description="It needs no token, and cannot be had again.")
    expires_at: datetime


class Revoked(BaseModel):
    revoked: int


@router.post(
    "/files",
    response={201: UploadObject, **_ERRORS},
    summary="Upload a file for an input",
    openapi_extra={"requestBody": _BYTES},
)
def upload_file(request: ApiRequest, query: Query[Naming]) -> ninja.Status[UploadObject]:
    """The body is the file's bytes, with their `Content-Type`."""
    upload = receive_upload(request, request.auth, query.name)
    blob = upload.blob
    described = UploadObject(
        id=upload.uid, name=upload.name, content_type=upload.content_type, size=blob.size, sha256=blob.sha256
    )
    return ninja.Status(201, described)


@router.api_operation(["HEAD"], "/tasks/{id}/files/{n}", include_in_schema=False)
@router.get(
    "/tasks/{id}/files/{n}",
    response={200: None, 206: None, 304: None, 412: None, 416: None, **_ERRORS},
    summary="Get a file of its result",
    openapi_extra={"responses": {200: _BYTES, 206: _BYTES}},
)
def get_file(request: ApiRequest, id: str, n: Number) -> HttpResponseBase:
    """Takes `Range`. For a file that is still `pending`, the answer waits up to five minutes."""
    return serving.result_file_response(request, sharing.file_of(request.auth, find_task(request.auth, id), n))


@router.post("/tasks/{id}/files/{n}/link", response={200: LinkObject, **_ERRORS}, summary="Make a link to a file")
def make_link(request: ApiRequest, id: str, n: Number, body: NewLink = NewLink()) -> LinkObject:  # noqa: B008
    file = sharing.file_of(request.auth, find_task(request.auth, id), n)
    url, link = sharing.make_link(request.auth, file, body.seconds)
    return LinkObject(url=url, expires_at=link.expires_at)


@router.delete("/tasks/{id}/files/{n}/link", response={200: Revoked, **ERRORS}, summary="Revoke a file's links")
def revoke_links(request: ApiRequest, id: str, n: Number) -> Revoked:
    file = sharing.file_of(request.auth, find_task(request.auth, id), n)
    return Revoked(revoked=sharing.revoke_links(request.auth, file))
