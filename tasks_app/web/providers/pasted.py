"""A reply as text in a form: a body alone, or with its status line and headers as `curl -i` prints them."""

import re
from email.parser import HeaderParser

from tasks_app.providers.responses import Reply
from tasks_app.providers.samples import Specimen

_HEAD = re.compile(r"HTTP/[\d.]+ +([1-5]\d\d)[^\n]*((?:\n[\w-]+:[^\n]*)*)\s*")


def read(text: str) -> Reply:
    reply = Reply(200, {}, text)
    while head := _HEAD.match(reply.text):  # the last one counts, after a proxy's or a 100 Continue
        headers = HeaderParser().parsestr(head[2].lstrip()).items()
        reply = Reply(int(head[1]), {name.lower(): value for name, value in headers}, reply.text[head.end() :])
    return reply


def written(specimen: Specimen) -> str:
    if specimen.code == 200 and not specimen.headers:
        return specimen.body
    headers = "".join(f"{name}: {value}\n" for name, value in specimen.headers.items())
    return f"HTTP/1.1 {specimen.code}\n{headers}\n{specimen.body}"
