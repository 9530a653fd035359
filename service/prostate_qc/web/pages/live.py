"""The long poll that keeps a page current. static/live.js is its other half."""

import asyncio
from collections.abc import Callable

from fastapi import Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from prostate_qc.dicom.header import digest
from prostate_qc.web.changes import Changes

HOLD_S = 4.0  # live.js takes a longer silence for an unreachable service


async def when_changed(
    changes: Changes, draw: Callable[[], str], seen: str, study_uid: str | None = None
) -> Response:
    """Answer with what `draw` gives once its version is not `seen`, or with 204 after `HOLD_S`."""
    deadline = asyncio.get_running_loop().time() + HOLD_S
    with changes.watch(study_uid) as watch:
        while (version := digest(html := await run_in_threadpool(draw))) == seen:
            if not await watch.changed(deadline):
                return Response(status_code=204)
    return HTMLResponse(html, headers={"Board-Version": version})
