"""The files of the provider's jobs, and the links to them. Every file is deleted with its job's result."""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass, replace
from random import Random
from urllib.parse import parse_qs, urlsplit

from tests.support.script import GONE, HANG_UP, Answer
from tests.support.server import ScriptedServer

# Behind the provider's key; signed for the file's whole life; signed for a moment, and by each later read for longer.
KINDS = ("keyed", "lasting", "fleeting")
_RENEWED_FOR = 15  # seconds
_FAULT_RATE = 0.3
_MOST_FAULTS = 2  # of one file, or among hundreds one would be lost to bad luck alone


@dataclass
class File:
    name: str
    kind: str
    size: int
    deleted_at: float
    links_given: int = 0
    faults: int = 0

    @property
    def content(self):
        return Random(self.name).randbytes(self.size)

    @property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()


class UnreliableStore(ScriptedServer):
    """A second origin, as a bucket is. It also gives the provider the bytes of keyed files."""

    def __init__(self, random):
        self.random, self.files, self.counts = random, {}, Counter()
        super().__init__()

    def make_files(self, job_id, deleted_at):
        files = [
            File(f"{job_id}-{number}.mp4", self.random.choice(KINDS), self.random.randint(100, 500_000), deleted_at)
            for number in range(self.random.choice([1, 1, 2, 3]))
        ]
        self.files |= {file.name: file for file in files}
        return files

    def link(self, file, account_url):
        if file.kind == "keyed":
            return f"{account_url}/files/{file.name}"
        seconds = _RENEWED_FOR if file.links_given else self.random.uniform(-1, 1)
        expires = file.deleted_at if file.kind == "lasting" else time.time() + seconds
        file.links_given += 1
        return f"{self.url}/{file.name}?Expires={expires:.3f}&Signature=pretend"

    def answer(self, request):
        self.counts["given the key"] += "authorization" in request.headers
        url = urlsplit(request.route.removeprefix("GET "))
        if time.time() > float(parse_qs(url.query)["Expires"][0]):
            self.counts["dead links"] += 1
            return Answer(403, b"<Error><Code>ExpiredToken</Code></Error>")
        return self.give(url.path.lstrip("/"))

    def give(self, name):
        file = self.files[name]
        if time.time() > file.deleted_at:
            return GONE
        whole = Answer(200, file.content, {"Content-Type": "video/mp4", "Content-Length": file.size})
        slow = replace(whole, drip=self.random.uniform(0.02, 0.4), drop_size=file.size // 10)
        cut_short = replace(slow, drip=0.01, drops_before_hang_up=self.random.randint(1, 9))
        self.counts["downloads"] += 1
        if self.random.random() > _FAULT_RATE or file.faults == _MOST_FAULTS:
            return self.random.choice([whole, slow])
        self.counts["spoiled"] += 1
        file.faults += 1
        return self.random.choice(
            [
                cut_short,
                replace(cut_short, headers={"Content-Type": "video/mp4"}),  # chunked, so with no length to check
                HANG_UP,
                Answer(503, b"<Error><Code>SlowDown</Code></Error>"),
                Answer(200, b"<h1>Back soon</h1>", {"Content-Type": "text/html"}),
                Answer(200, b"", {"Content-Type": "video/mp4"}),
            ]
        )
