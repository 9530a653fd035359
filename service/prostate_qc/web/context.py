"""What every route can ask for: the store, and a session on its database."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from prostate_qc.store.database import Store


async def _store(request: Request) -> Store:
    return request.app.state.store


Ctx = Annotated[Store, Depends(_store)]


def _session(store: Ctx) -> Iterator[Session]:
    with store.session() as session:
        yield session


# It is the route that commits. One that waits opens its own sessions instead, so as to hold no connection.
Db = Annotated[Session, Depends(_session, scope="function")]
