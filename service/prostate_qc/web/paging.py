"""Long lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request, Response
from sqlalchemy import Select
from sqlalchemy.orm import Session

Entry = TypeVar("Entry")


@dataclass
class Page:
    """The part of a list that a request asks for. `has_more` is known once its entries have been taken."""

    request: Request
    response: Response
    limit: int
    offset: int
    has_more: bool = False

    def take(self, fetch: Callable[..., Sequence[Entry]]) -> list[Entry]:
        """Get the entries from `fetch(limit=…, offset=…)`, and name the next page in the `Link` header."""
        found = fetch(limit=self.limit + 1, offset=self.offset)
        self.has_more = len(found) > self.limit
        if self.has_more:
            self.response.headers["Link"] = f'<{self.link(self.offset + self.limit)}>; rel="next"'
        return list(found[: self.limit])

    def rows(self, session: Session, query: Select[Entry]) -> list[Entry]:
        """Take the entries from an ordered query."""
        return self.take(lambda limit, offset: session.scalars(query.limit(limit).offset(offset)).all())

    def link(self, offset: int) -> str:
        """Give the address of another page. It is relative, so that it also holds behind a proxy."""
        url = self.request.url.include_query_params(offset=offset)
        return f"{url.path}?{url.query}"


async def _page(
    request: Request,
    response: Response,
    limit: Annotated[int, Query(ge=1, le=500, description="Entries in a page")] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9, description="The `Link` header names the next page")] = 0,
) -> Page:
    return Page(request, response, limit, offset)


Paging = Annotated[Page, Depends(_page)]
