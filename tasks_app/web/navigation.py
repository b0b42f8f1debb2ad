"""What each role is offered in the top bar. A page in a group gets the group's other pages as tabs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from django import template
from django.db.models import QuerySet
from django.urls import reverse

from tasks_app.models import BulkRun, Change, DayTotal, Review, Task, Worker
from tasks_app.rules.roles import Role
from tasks_app.rules.statuses import Flag

register = template.Library()


class Page(NamedTuple):
    section: str
    label: str
    url_name: str
    role: Role
    lists: Callable[[], QuerySet[Any]] | None = None  # while that is empty, the page is offered only when it is open


ACCOUNT = "Account"  # the menu under the person's name
PAGES = [
    Page("Overview", "Overview", "home", Role.SUPPORT),
    Page("Tasks", "All tasks", "tasks", Role.SUPPORT),
    Page("Tasks", "Batches", "batches", Role.SUPPORT),
    Page("Tasks", "Uncertain submits", "uncertain", Role.OPERATOR, lambda: Task.objects.flagged(Flag.SUBMIT_UNCERTAIN)),
    Page("Tasks", "Bulk actions", "bulk_runs", Role.OPERATOR, lambda: BulkRun.objects.exclude(started_at=None)),
    Page("Lookup", "Lookup", "lookup", Role.SUPPORT),
    Page("Spend", "Spend", "spend", Role.OPERATOR, DayTotal.objects.all),
    Page("Providers", "Providers", "providers", Role.OPERATOR),
    Page("Providers", "Profiles", "profiles", Role.OPERATOR),
    Page("Checklist", "Checklist", "checklist", Role.OPERATOR),
    Page("Checklist", "Changes", "checklist_changes", Role.OPERATOR, Change.objects.all),
    Page("Checklist", "Saved reviews", "reviews", Role.OPERATOR, lambda: Review.objects.exclude(saved_at=None)),
    Page("Alerts", "Alerts", "alerts", Role.OPERATOR),
    Page("Alerts", "Channels", "channels", Role.ADMIN),
    Page("Settings", "Users", "users", Role.ADMIN),
    Page("Settings", "Tokens", "tokens", Role.ADMIN),
    Page("Settings", "Webhooks", "webhooks", Role.ADMIN),
    Page("Settings", "Retention", "retention", Role.ADMIN),
    Page("Settings", "Erasures", "erasures", Role.ADMIN),
    Page("Settings", "Audit log", "audit", Role.ADMIN),
    Page(ACCOUNT, "Change password", "password", Role.SUPPORT),
]
_KEYS = {"Overview": "o", "Tasks": "t", "Lookup": "l", "Checklist": "c", "Providers": "p", "Alerts": "a"}


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    current: bool = False
    key: str = ""


@register.simple_tag(takes_context=True)
def navigation(context: template.RequestContext) -> dict[str, list[Link]]:
    """The links of the top bar, of the current section's tabs and of the account menu, for this person's role."""
    path, actor = context.request.path, context["user"].actor
    urls = {page: reverse(page.url_name) for page in PAGES if actor.at_least(page.role)}
    above = [page for page, url in urls.items() if path == url or (url != "/" and path.startswith(url))]
    here = max(above, key=lambda page: len(urls[page]), default=None)
    tabbed = here.section if here and urls[here] == path else None
    sections: dict[str, list[Link]] = {}
    for page, url in urls.items():
        is_hidden_tab = page.section in sections and page.section not in (tabbed, ACCOUNT)  # not worth a query
        if page == here or (not is_hidden_tab and (page.lists is None or page.lists().exists())):
            sections.setdefault(page.section, []).append(Link(page.label, url, page == here))
    account = sections.pop(ACCOUNT, [])
    tabs = sections.get(tabbed, []) if tabbed else []
    return {
        "sections": [
            Link(name, links[0].url, any(link.current for link in links), _KEYS.get(name, ""))
            for name, links in sections.items()
        ],
        "tabs": tabs if len(tabs) > 1 else [],
        "account": [] if context["user"].sso_issuer else account,  # they have no password to change
    }


@register.simple_tag
def poller_alive() -> bool:
    return Worker.objects.alive().exists()
