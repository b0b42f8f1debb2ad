"""Who may do and see what."""

from dataclasses import dataclass
from enum import StrEnum, auto

from tasks_app.common.errors import Forbidden


class Role(StrEnum):
    CLIENT = auto()
    SUPPORT = auto()
    OPERATOR = auto()
    ADMIN = auto()


STAFF_ROLES = (Role.SUPPORT, Role.OPERATOR, Role.ADMIN)  # each includes the one before
TOKEN_PREFIX = "token:"  # of a token's name as an actor; no person's name has a colon


class Action(StrEnum):
    RECHECK = auto()
    RETRY = auto()
    RESUBMIT = auto()
    CANCEL = auto()
    ATTACH = auto()
    DETACH = auto()
    EXTEND = auto()
    ABANDON = auto()
    PRIORITIZE = auto()  # to the front of the queue
    SAVE_FILES = auto()  # those that could not be kept


LEAST_ROLE = dict.fromkeys(Action, Role.OPERATOR) | {
    Action.RECHECK: Role.SUPPORT,
    Action.SAVE_FILES: Role.SUPPORT,
    Action.ABANDON: Role.ADMIN,
}
CLIENT_ACTIONS = frozenset({Action.RECHECK, Action.RETRY, Action.RESUBMIT, Action.CANCEL, Action.SAVE_FILES})


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role
    token_id: int | None = None
    in_background: bool = False  # a bulk action: it does not go ahead of the poller as a waiting person does
    providers: tuple[str, ...] = ()  # the only ones that it may use, if there are any

    @property
    def client_id(self) -> int | None:
        """The token whose tasks are all that this actor can see, if there is one."""
        return self.token_id if self.role is Role.CLIENT else None

    @property
    def sees_bodies(self) -> bool:
        """Whether the actor may see inputs and whole replies, which echo prompts."""
        return self.role is not Role.SUPPORT

    @property
    def may_submit(self) -> bool:
        return self.role is not Role.SUPPORT

    def at_least(self, role: Role) -> bool:
        return self.role in STAFF_ROLES[STAFF_ROLES.index(role) :]

    def may(self, action: Action) -> bool:
        return action in CLIENT_ACTIONS if self.role is Role.CLIENT else self.at_least(LEAST_ROLE[action])

    def require(self, role: Role) -> None:
        if not self.at_least(role):
            raise too_low(role)

    def require_to_submit(self) -> None:
        if not self.may_submit:
            raise too_low(Role.OPERATOR)

    def require_provider(self, name: str) -> None:
        if self.providers and name not in self.providers:
            raise Forbidden("provider_not_allowed", f"This token may use only {', '.join(self.providers)}.")


def too_low(needed: Role) -> Forbidden:
    return Forbidden("forbidden", f"This needs the {needed} role.")


AUTOMATIC = Actor("longwatch", Role.OPERATOR)
COMMAND_LINE = Actor("command line", Role.ADMIN)
DOWNLOADER = Actor("longwatch", Role.OPERATOR, in_background=True)
