"""The feed of events, which a caller follows with a cursor."""

from typing import Annotated

from ninja import Query, Router
from pydantic import BaseModel, Field

from tasks_app.api.base import ERRORS, ApiRequest, Paging
from tasks_app.api.waiting import Waiting, feed_topic, wait_for
from tasks_app.notify import events
from tasks_app.notify.events import EventObject

router = Router(tags=["events"])


class FeedQuery(Waiting, Paging):
    cursor: Annotated[
        str, Field(pattern=r"^([0-9]{0,18}|now)$", description="The last `next`, or `now` to skip what has happened.")
    ] = ""
    type: str = Field("", description="Only these types, separated by commas.")
    omit_large: bool = Field(False, description="Refer to an input, a result or an error over 64 KiB, in `omitted`.")


class Feed(BaseModel):
    items: list[EventObject]
    next: str = Field(description="Always set. Store it once the items are dealt with, and pass it as `cursor`.")


@router.get("/events", response={200: Feed, **ERRORS}, summary="Follow what happens to tasks, oldest first")
def list_events(request: ApiRequest, query: Query[FeedQuery]) -> Feed:
    types, owner_id = events.known_types("type", query.type.split(",")), request.auth.client_id
    newest = events.newest_id()
    if query.cursor == "now":  # never waits, so that the caller has a cursor before anything else happens
        return Feed(items=[], next=str(newest))
    after = int(query.cursor or 0)
    found = list(events.between(after, newest, owner_id=owner_id, types=types)[: query.size + 1])
    items = events.event_objects(
        found[: query.size], request.auth, omit_large=events.VALUES if query.omit_large else ()
    )
    if len(items) < len(found):
        return Feed(items=items, next=str(items[-1].id if items else after))
    if not items:
        wait_for(query.wait, max(after, newest), [feed_topic(owner_id, it) for it in types or events.TYPES])
    return Feed(items=items, next=str(max(after, newest)))
