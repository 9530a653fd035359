"""Deleting what a crash left on the disk: files that no row names, and nobody was told are stored."""

import logging
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from prostate_qc.store.database import Store
from prostate_qc.store.tables import Study

ABANDONED_AFTER_S = 3600
_STUDY_FOLDER = re.compile(r"[0-9a-f]{32}")
_HALF_ERASED = re.compile(r"[0-9a-f]{32}\.[0-9a-f]{32}")

log = logging.getLogger(__name__)


def delete_leftovers(store: Store) -> None:
    """Delete unfinished files, half-erased studies, and the first object of a study that never got a row.

    A folder with more in it is some other database's, as when `database_url` is wrong, and is left alone.
    """
    doomed = [path for path in store.files.incoming.glob("*.partial") if _is_abandoned(path)]
    folders = list(store.files.root.glob("*/*"))
    doomed += [folder for folder in folders if _HALF_ERASED.fullmatch(folder.name)]
    with store.read() as session:
        known = set(session.scalars(select(Study.key)))
    unknown = [each for each in folders if _STUDY_FOLDER.fullmatch(each.name) and each.name not in known]
    unknown = list(filter(_is_abandoned, unknown))
    foreign = {folder for folder in unknown if len(list(folder.glob("*"))) > 1}
    if foreign:
        log.warning("The data folder has studies that the database lacks", extra={"studies": len(foreign)})
    else:
        doomed += unknown
    for path in doomed:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    if doomed:
        log.info("Deleted what a crash had left", extra={"paths": len(doomed)})


def _is_abandoned(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return path.lstat().st_mtime < time.time() - ABANDONED_AFTER_S
    return False
