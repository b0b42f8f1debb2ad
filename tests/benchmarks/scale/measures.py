import math
import time
from datetime import UTC, datetime

import httpx

from tests.browser.harness import session_cookies

SHARES = {"p50": 0.5, "p99": 0.99, "most": 1}


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def timestamp(stored):
    """Of a time as `Installation.query` gives it."""
    return (datetime.fromisoformat(stored).replace(tzinfo=UTC) if isinstance(stored, str) else stored).timestamp()


def memory_mb(app):
    return round(sum(process.memory_full_info().pss for process in app.processes()) / 1e6)


def database_bytes(app):
    if app.on_postgres:
        return app.query("SELECT pg_database_size(current_database())")[0][0]
    pages, free, size = (app.query(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size"))
    return (pages - free) * size


def cookie_header(app):
    return "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in session_cookies(app, "operator"))


def milliseconds_to_load(app, requests):
    """As an operator, to the last byte, through any redirect. A request is a path, or a path and a form to post."""
    csrf, times = "x" * 32, []
    cookies = {cookie["name"]: cookie["value"] for cookie in session_cookies(app, "operator")}
    headers = {"X-CSRFToken": csrf, "Authorization": f"Bearer {app.token('operator')}"}
    options = {"cookies": cookies | {"longwatch_csrf": csrf}, "headers": headers, "follow_redirects": True}
    with httpx.Client(base_url=app.url, trust_env=False, timeout=120, **options) as browser:
        for request in requests:
            started = time.perf_counter()
            page = browser.get(request) if isinstance(request, str) else browser.post(request[0], data=request[1])
            times.append(round((time.perf_counter() - started) * 1000))
            assert "/login/" not in page.raise_for_status().url.path
    return times


class Lateness:
    """How long after they were due reads left, for one task in ten. Look more often than a task is read."""

    def __init__(self, app):
        self.app, self.seconds, self._planned = app, [], {}
        self.look()

    def look(self):
        rows = self.app.query(
            "SELECT id, reads, due_at, heard_at FROM tasks_app_task WHERE due_at IS NOT NULL AND id % 10 = 0"
        )
        for pk, reads, due_at, sent_at in rows:
            reads_before, was_due_at = self._planned.get(pk, (reads, None))
            if reads == reads_before + 1:  # after two, the due time that we saw is not that of the last
                self.seconds.append(timestamp(sent_at) - timestamp(was_due_at))
            self._planned[pk] = reads, due_at

    def summary(self):
        return {
            "seconds_late": {name: round(percentile(self.seconds, share), 2) for name, share in SHARES.items()},
            "share_within_1_s": round(sum(seconds <= 1 for seconds in self.seconds) / len(self.seconds), 4),
        }
