"""The shapes that requests and answers share."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, model_validator
from pydantic_core import to_json

# PostgreSQL cannot store or compare a NUL.
Text = Annotated[str, StringConstraints(max_length=1024, pattern=r"^[^\x00]*$")]
Day = Annotated[date | None, BeforeValidator(lambda day: day or None)]  # a form sends an empty one


class Body(BaseModel):
    """A request's JSON. An unknown field is refused, since it is most likely a misspelt one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_max_length=1024)

    @model_validator(mode="after")
    def _storable(self) -> Self:
        if b"\\u0000" in to_json(self):
            raise ValueError("text must not contain a NUL character")
        return self


class Row(BaseModel):
    """An answer that is read straight from a table's row."""

    model_config = ConfigDict(from_attributes=True)


class Problem(BaseModel):
    detail: str


def problems(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Make a route's `responses` for the OpenAPI document."""
    return {status: {"model": Problem, "description": text} for status, text in meanings.items()}


COMMON_PROBLEMS = problems(
    {
        400: "The body cannot be read",
        401: "No valid token",
        403: "The token's role is too low",
        413: "The body is over 2 MiB",
        422: "The request is malformed or cannot be met",
        503: "The database is not answering",
    }
)
