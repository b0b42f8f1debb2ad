"""A polling profile: every time and count that bounds the watching of one task. Times are seconds."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from tasks_app.common.errors import FaultAt, Invalid

SHORTEST_WAIT = 0.1
LONGEST_CALL = 300
LONGEST_SPAN = 366 * 86400

Wait = Annotated[float, Field(ge=SHORTEST_WAIT, le=LONGEST_SPAN)]
Span = Annotated[float, Field(ge=0, le=LONGEST_SPAN)]
Timeout = Annotated[float, Field(gt=0, le=LONGEST_CALL)]
Factor = Annotated[float, Field(ge=1, le=100)]


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    head_start: Span = 0
    initial_delay: Wait = 1
    multiplier: Factor = 1.5
    max_delay: Wait = 30
    jitter: Annotated[float, Field(ge=0, lt=1)] = 0.1
    deadline: Wait = 600
    queue_timeout: Wait = 86400
    read_timeout: Timeout = 10
    submit_timeout: Timeout = 60
    follow_up_interval: Wait = 300
    follow_up_for: Span = 86400
    not_found_grace: Span = 30
    result_grace: Span = 30
    max_attempts: Annotated[int, Field(ge=1, le=100)] = 3
    auto_retry: bool = False
    retry_delay: Wait = 10
    retry_multiplier: Factor = 2
    retry_budget: Span = 3600

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, field: ValidationInfo) -> Any:
        if isinstance(value, bool) and field.field_name != "auto_retry":
            raise ValueError("must be a number")
        return value

    @model_validator(mode="after")
    def _clocks_are_apart(self) -> Self:
        if self.read_timeout >= self.deadline:
            raise FaultAt(
                "read_timeout",
                f"must be below the deadline ({self.deadline:g} s), but is {self.read_timeout:g} s:"
                " one slow read would use up the whole watch",
            )
        return self

    @classmethod
    def parse(cls, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise Invalid.from_validation(error) from None


DEFAULT_PROFILE = "runbook"
BUILT_IN_PROFILES = {
    DEFAULT_PROFILE: Profile(),
    "vertex-deploy": Profile(initial_delay=5, max_delay=45, deadline=300),
    "dataproc-cluster": Profile(initial_delay=0.5, max_delay=5, deadline=86400),
}
