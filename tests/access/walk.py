"""Everything that a caller can reach: the table's addresses for each task, and wherever their pages lead."""

import re
from collections import deque
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urljoin, urlsplit

from django.urls import Resolver404, resolve

from tasks_app.models import Task
from tests.access import table
from tests.access.scene import undone

_LEADS = ("href", "src", "hx-get", "data-live-url")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += [(name, value or "") for name, value in attributes]


def is_html(response):
    return response.get("Content-Type", "").startswith("text/html")


def addresses(scene, method, callers):
    """The table's, for each task that fits in them."""
    for example, allowed in table.rows().items():
        if set(callers) & set(allowed.get(method, ())):
            one_tasks = any(f"{{{name}}}" in example for name in ("call", "error", "input"))
            for uid in [scene.names["task"]] if one_tasks else scene.tasks.values():
                yield example.format(**scene.names | {"task": uid})


def walk(scene, role, *more):
    """Gives (address, answer) for each GET, as a page and as htmx asks for it."""
    waiting, seen = deque([*more, *addresses(scene, "GET", [role, f"{role} token"])]), set()
    while waiting:
        address = waiting.popleft()
        url = urlsplit(address)
        kind = address if address in more else _kind(url)
        if kind in seen or not _is_ours(url):
            continue
        seen.add(kind)
        caller = f"{role} token" if address.startswith(("/api/", "/metrics")) else role
        answer = scene.send(caller, "GET", address)
        assert answer.status_code != 500, address
        yield address, answer
        if "Location" in answer:
            waiting.append(urljoin(address, answer["Location"]))
        if is_html(answer):
            leads = [(name, urljoin(address, value)) for name, value in Page(answer.said).attributes if name in _LEADS]
            waiting.extend(lead for _, lead in leads)
            for fragment in [lead for name, lead in leads if name == "hx-get"]:
                if (kind := ("htmx", _kind(urlsplit(fragment)))) not in seen:
                    seen.add(kind)
                    yield fragment, scene.send(caller, "GET", fragment, hx_request="true")


def posts(scene, role, body, tasks):
    """Gives (address, answer) for each POST about one of these tasks, as htmx sends it."""
    for address in dict.fromkeys(addresses(scene, "POST", [role, f"{role} token"])):
        if any(scene.tasks[name] in address for name in tasks):
            is_api = address.startswith("/api/")
            caller = f"{role} token" if is_api else role
            with undone():
                yield address, scene.send(caller, "POST", address, None if is_api else body, hx_request="true")


def questions(scene, role, path):
    """Gives (address, answer) for the form that reads a provider's id afresh, for the id of each task."""
    for task in Task.objects.exclude(provider_task_id="").select_related("provider"):
        address = path.format(provider=task.provider.name)
        form = {"provider": task.provider.name, "provider_task_id": task.provider_task_id}
        with undone():
            answer = scene.send(role, "POST", address, form)
        assert answer.status_code == 200, address
        yield address, answer


def _kind(url):
    """Filters combine without end, so one address stands for all that differ only in a value or a number."""
    if url.path.startswith("/tasks/lw_"):
        return re.sub(r"/\d+/", "/", url.path)
    names = frozenset(name for name, _ in parse_qsl(url.query))
    return url.path, names if len(names) < 2 else "several"


def _is_ours(url):
    try:
        return not (url.scheme or url.netloc) and bool(resolve(url.path))
    except Resolver404:
        return False
