"""A provider's behaviour, written out reply by reply."""

import json
import threading
from dataclasses import dataclass, field
from email import message_from_bytes

RESULT = {"url": "https://files.example.com/kite.mp4"}


@dataclass
class Answer:
    code: int = 200
    body: object = None  # bytes go out as they are, anything else as JSON
    headers: dict = field(default_factory=dict)
    delay: float = 0
    hang_up: bool = False
    drip: float = 0  # seconds between drops
    drop_size: int = 1  # bytes
    drops_before_hang_up: int | None = None
    release: threading.Event | None = None  # a real server waits for this

    @property
    def content(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()


HANG_UP = Answer(hang_up=True)
GONE = Answer(404, {"error": "no such job"})


def says(word, **more):
    return Answer(body={"status": word, **more})


def succeeds(word="succeeded"):
    return says(word, result=RESULT)


def fails(code="BUSY"):
    return says("failed", error={"code": code, "message": f"all about {code}"})


@dataclass
class Seen:
    at: float
    route: str  # "GET /jobs/job-1"
    headers: dict  # lower-case names
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)

    @property
    def parts(self):
        """Of a multipart body: each part's field, file name and bytes."""
        message = message_from_bytes(f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode() + self.content)
        return [
            (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload(decode=True))
            for part in message.get_payload()
        ]


class Script:
    """Unless told otherwise, POST /jobs hands out job-1, job-2 and so on, and everything else is a 404."""

    def __init__(self):
        self.seen = []
        self._lock = threading.RLock()
        self._routes = {"POST /jobs": [lambda request: Answer(202, {"id": f"job-{len(self.submits)}"})]}
        self.otherwise = GONE

    def on(self, route, *answers):
        """Each answer, or function of the request, is used once. The last one stays."""
        with self._lock:
            self._routes[route] = list(answers)

    def job(self, number, *answers):
        self.on(f"GET /jobs/job-{number}", *answers)

    def to(self, route):
        return [request for request in list(self.seen) if request.route == route]

    def reads(self, number=1):
        return self.to(f"GET /jobs/job-{number}")

    @property
    def submits(self):
        return self.to("POST /jobs")

    def answer(self, request):
        with self._lock:
            self.seen.append(request)
            answers = self._routes.get(request.route, [self.otherwise])
            answer = answers.pop(0) if answers[1:] else answers[0]
            return answer(request) if callable(answer) else answer
