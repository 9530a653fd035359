"""Structured logs: one JSON object a line on standard error, and never a patient's identity."""

import json
import logging
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path

log = logging.getLogger("prostate_qc")
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonLines(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "message": record.getMessage().strip(),
        } | {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a header, so only its type and place are kept.
            frames = traceback.extract_tb(error.__traceback__)
            places = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
            line |= {"error": type(error).__name__, "traceback": places}
        return json.dumps(line, default=str)


def start_logging(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(role))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level.upper())
    logging.getLogger("dbos").handlers = [logging.NullHandler()]  # or it adds a plain one
    logging.getLogger("dbos").propagate = True
    for quoting in ("pydicom", "pynetdicom", "highdicom"):  # their complaints quote the values they dislike
        logging.getLogger(quoting).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module=quoting)
