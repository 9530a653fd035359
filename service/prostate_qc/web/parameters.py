"""Refusing query parameters that a route would ignore: a mistyped filter must not return every patient."""

from typing import get_args, get_origin

from fastapi import HTTPException, Request
from fastapi.dependencies.utils import get_flat_params, get_validation_alias
from fastapi.params import Query


async def refuse_unknown_parameters(request: Request) -> None:
    """Answer 422 on the API for a parameter that its route does not take, or takes only once."""
    if not (request.scope["path"].startswith("/api/") and request.query_params):
        return
    takes_many = {
        get_validation_alias(field): _is_list(field.field_info.annotation)
        for field in get_flat_params(request.scope["route"].dependant)
        if isinstance(field.field_info, Query)
    }
    for name in request.query_params:
        if name not in takes_many:
            known = f"It takes {', '.join(takes_many)}." if takes_many else "It takes none."
            raise HTTPException(422, f"This request has no parameter called {name[:64]!r}. {known}")
        if len(set(request.query_params.getlist(name))) > 1 and not takes_many[name]:
            raise HTTPException(422, f"The parameter {name} may be given only once.")


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) in (list, set, tuple) or any(map(_is_list, get_args(annotation)))
