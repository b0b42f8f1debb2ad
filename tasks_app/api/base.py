"""What every endpoint shares: tokens, JSON within the limits, errors and paging."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django.db import models
from django.http import HttpRequest
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict, Field

from tasks_app.models import Token
from tasks_app.rules.errors import Invalid
from tasks_app.rules.jsontext import parse_typed
from tasks_app.rules.roles import Actor

LONGEST_PAGE = 500

RowId = Annotated[int, Field(ge=0, lt=2**63)]
Item = TypeVar("Item")
Row = TypeVar("Row", bound=models.Model)


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        found = Token.authenticate(token)
        return found.actor if found else None


class BoundedJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            body = parse_typed(request.body.decode(), envelope=1)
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


class ErrorReply(BaseModel):
    code: str
    message: str


ERRORS: dict[Any, Any] = {frozenset({400, 401, 403, 404, 409, 413, 422, 503}): ErrorReply}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")


class Paging(BaseModel):
    cursor: Annotated[str, Field(pattern=r"^[0-9]{0,18}$")] = ""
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
        """`fit` may end the page early."""
        if self.cursor:
            query = query.filter(**{"pk__lt" if newest_first else "pk__gt": int(self.cursor)})
        found = list(query.order_by("-pk" if newest_first else "pk")[: self.size + 1])
        rows = fit(found[: self.size])
        return Page(items=[present(row) for row in rows], next=str(rows[-1].pk) if len(found) > len(rows) else None)
