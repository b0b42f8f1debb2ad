"""How pages show a file: its preview, its facts and its addresses."""

import re
from dataclasses import dataclass
from functools import partial

from django.urls import reverse

from tasks_app.common import mediatypes
from tasks_app.common.limits import MIB
from tasks_app.files.serving import is_shown_in_a_browser
from tasks_app.models import FileState, ResultFile, Upload

LARGEST_PICTURE_UNASKED = 32 * MIB  # video, audio and text are read in part, but a picture comes whole
_TEXT = re.compile(r"text/.+|application/(x-)?(json|jsonl|ndjson|xml|yaml|toml|subrip)|.+\+(json|xml)")


@dataclass(frozen=True)
class Card:
    name: str
    content_type: str
    size: int | None
    sha256: str
    url: str
    state: str = FileState.KEPT
    result_file: ResultFile | None = None
    links_url: str = ""
    upload_id: str = ""

    @property
    def preview(self) -> str:
        """What can be shown of it: "image", "video", "audio", "text", or nothing."""
        if self.state != FileState.KEPT:
            return ""
        if not is_shown_in_a_browser(self.content_type):
            return "text" if _TEXT.fullmatch(self.content_type) else ""
        kind = mediatypes.kind_of(self.content_type) or ""
        return "" if kind == "image" and (self.size or 0) > LARGEST_PICTURE_UNASKED else kind

    @property
    def opens_in_a_tab(self) -> bool:
        return self.state == FileState.KEPT and is_shown_in_a_browser(self.content_type)

    @property
    def icon(self) -> str:
        return mediatypes.kind_of(self.content_type) or "file"

    @property
    def preview_id(self) -> str:
        """Stays the same while the bytes do, so that a live update leaves a playing video alone."""
        return f"preview{self.url.replace('/', '-')}{self.sha256[:12]}"


def of_result_file(uid: str, file: ResultFile) -> Card:
    """`uid` is its task's."""
    address = partial(reverse, args=[uid, file.attempt, file.number])
    size = file.size if file.sha256 else None  # until then it is only what a failed try had come to
    url, links_url = address("result_file"), address("file_links")
    return Card(file.name, file.content_type, size, file.sha256, url, file.state, file, links_url)


def of_upload(upload: Upload) -> Card:
    blob, url = upload.blob, reverse("upload", args=[upload.uid])
    return Card(upload.name, upload.content_type, blob.size, blob.sha256, url, upload_id=upload.uid)
