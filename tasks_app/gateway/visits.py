"""One request to the gateway, over all its passes through Django."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from tasks_app.models import clock

if TYPE_CHECKING:
    from tasks_app.gateway.orders import Order


@dataclass(eq=False)
class Visit:
    raw_path: str  # as it was sent, since an id may have an encoded slash
    is_at_the_door: bool = True  # without `GatewayDoor` in front, nothing can wait
    is_gone: Callable[[], bool] = bool
    has_a_thread: bool = True  # of its own, so that it may call the provider or stream a file
    arrived_at: datetime = field(default_factory=clock.now)

    # What the view asks of the door, in place of an answer.
    wants_a_thread: bool = False
    wants_to_wait: bool = False

    # Of a submit.
    order: "Order | None" = None  # until it has its task
    task_id: int | None = None
    task_uid: str = ""  # for the answer's header, of any call about a task

    @property
    def is_a_submit(self) -> bool:
        return self.order is not None or self.task_id is not None


current_visit: ContextVar[Visit | None] = ContextVar("current_visit", default=None)
