"""Where settings come from: a TOML file, and `PQC_*` variables over it. Both become one nested table."""

import json
import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from prostate_qc.errors import ProstateQCError

Table = dict[str, Any]
WITH_PARTS = ("scanners", "pacs", "limits", "allowed_senders")  # only these may be given as JSON


def from_file(path: Path | str) -> Table:
    """Read a TOML file, as any editor saves it."""
    try:
        data = Path(os.path.expanduser(path)).read_bytes()  # noqa: PTH111 (pathlib's raises for an unknown user)
        return tomllib.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ProstateQCError(f"Cannot read the settings file {path}: {error}") from error


def under_variables(table: Table, known: Collection[str]) -> Table:
    """Lay the `PQC_*` variables over a table. `__` reaches into it, and an empty variable counts as unset."""
    for variable, text in sorted(os.environ.items(), key=lambda item: item[0].count("__")):
        if not variable.upper().startswith("PQC_"):
            continue
        written = variable[len("PQC_") :].split("__")
        keys = [key.lower() for key in written]
        if keys[0] == "config" or keys[0].startswith("test_"):
            continue
        if keys[0] not in known:
            raise ProstateQCError(f"{variable} is not a setting; docs/settings.md lists them.")
        if keys[0] == "scanners" and len(keys) > 1:
            keys[1] = _scanner_name(written[1], table.get("scanners"))
        if text:
            value: Any = _parsed(variable, text) if keys[0] in WITH_PARTS else text
            for key in reversed(keys):
                value = {key: value}
            table = merged(table, value)
    return table


def merged(under: Table, over: Table) -> Table:
    """Lay one table over another, and the tables within them likewise."""
    tables = [key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)]
    return under | over | {key: merged(under[key], over[key]) for key in tables}


def _scanner_name(written: str, scanners: object) -> str:
    """Keep a new scanner's letter case, and find a known one in any."""
    known = scanners if isinstance(scanners, dict) else {}
    return next((name for name in known if name.casefold() == written.casefold()), written)


def _parsed(variable: str, text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) or text == "null" else text
    except ValueError as error:
        raise ProstateQCError(f"Wrong setting {variable}, which must be JSON: {error}.") from error
