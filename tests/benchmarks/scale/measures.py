import math
import time
from datetime import UTC, datetime

import httpx

from tests.browser.harness import session_cookies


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


def milliseconds_to_load(app, paths):
    """As an operator, to the last byte, through any redirect."""
    cookies = {cookie["name"]: cookie["value"] for cookie in session_cookies(app, "operator")}
    times = []
    with httpx.Client(
        base_url=app.url, cookies=cookies, follow_redirects=True, trust_env=False, timeout=120
    ) as browser:
        for path in paths:
            started = time.perf_counter()
            page = browser.get(path).raise_for_status()
            times.append(round((time.perf_counter() - started) * 1000))
            assert "/login/" not in page.url.path
    return times
