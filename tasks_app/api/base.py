"""What every endpoint shares: tokens, reading a request, and paging."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django.db import models
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.text import trimmed
from tasks_app.models import Token
from tasks_app.rules.roles import Actor, Role

LONGEST_PAGE = 500

RowId = Annotated[int, Field(ge=0, lt=2**63)]
Item = TypeVar("Item")
Row = TypeVar("Row", bound=models.Model)


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    """Checks the token and its role.

    Ninja asks this first, so too low a role gets its 403 whatever else is wrong with the request.
    """

    def __init__(self, least_role: Role | None = None) -> None:
        super().__init__()
        self.least_role = least_role

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        if (found := Token.authenticate(token)) is None:
            return None
        request.auth = found.actor  # type: ignore[attr-defined]  # so that a refusal is recorded under its name
        if self.least_role:
            found.actor.require(self.least_role)
        return found.actor


class RequestParser(Parser):
    def parse_querydict(self, data: MultiValueDict[str, str], list_fields: list[str], request: HttpRequest) -> Any:
        """`type=a&type=b` is `type=a,b`, where ninja would keep only the last. An empty value counts as left out."""
        parsed = {}
        for name, values in data.lists():
            given = [value for value in map(trimmed, values) if value]
            if given:
                parsed[name] = ",".join(dict.fromkeys(given))
        return parsed

    def parse_body(self, request: HttpRequest) -> Any:
        return json_object(request, envelope=1)


def json_object(request: HttpRequest, envelope: int) -> dict[str, Any]:
    """Parses a request's body. `envelope` is the number of levels around an input."""
    try:
        body = parse_typed(request.body.decode(), envelope)
    except UnicodeDecodeError:
        raise Invalid({"": "The body is not UTF-8."}) from None
    except ValueError as error:
        raise Invalid({"": f"The body {error}."}) from None
    if not isinstance(body, dict):
        raise Invalid({"": "The body must be a JSON object."})
    return body


class Strict(BaseModel):
    """A request's body. A misspelt key is an error, not a silent default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StrictQuery(BaseModel):
    """A misspelt filter is an error, since ignoring it would answer with the wrong tasks."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_unknown_key(cls, values: Any, info: ValidationInfo) -> Any:
        # Ninja has dropped the unknown ones from `values` by now.
        if info.context and (unknown := sorted(info.context["request"].GET.keys() - cls.model_fields.keys())):
            raise Invalid({unknown[0]: f"unknown parameter, where this call takes {', '.join(cls.model_fields)}"})
        return values


class ErrorReply(BaseModel):
    code: str = Field(description="For programs. It does not change.")
    message: str = Field(description="For people.")


ERRORS: dict[Any, Any] = {frozenset({401, 403, 404, 409, 413, 422, 503}): ErrorReply}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")


class Paging(StrictQuery):
    cursor: Annotated[str, Field(pattern=r"^[0-9]{0,18}$", description="The last page's `next`.")] = ""
    limit: Annotated[int, Field(ge=1, description=f"More than {LONGEST_PAGE} counts as {LONGEST_PAGE}.")] = 50

    @property
    def size(self) -> int:
        return min(self.limit, LONGEST_PAGE)

    def of(
        self,
        query: models.QuerySet[Row],
        present: Callable[[Row], Item],
        *,
        newest_first: bool = False,
        fit: Callable[[Sequence[Row]], list[Row]] = list,
    ) -> Page[Item]:
        """Gives the page of `query` that the cursor asks for. `fit` may end the page early."""
        if self.cursor:
            query = query.filter(**{"pk__lt" if newest_first else "pk__gt": int(self.cursor)})
        found = list(query.order_by("-pk" if newest_first else "pk")[: self.size + 1])
        rows = fit(found[: self.size])
        has_more = len(found) > len(rows)
        return Page(items=[present(row) for row in rows], next=str(rows[-1].pk) if has_more else None)
