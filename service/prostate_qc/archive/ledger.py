"""The results so far, and whose each attempt's folder is. It is what lets a run go on where it stopped."""

import hashlib
import sqlite3
from collections.abc import Callable
from pathlib import Path

from prostate_qc.archive.layout import LEDGER, Outputs, clear_attempt
from prostate_qc.archive.messages import AssessedExam, Result
from prostate_qc.errors import ProstateQCError

_TABLES = """
CREATE TABLE IF NOT EXISTS results (study PRIMARY KEY, inputs, has_nifti, result);
CREATE TABLE IF NOT EXISTS folders (name PRIMARY KEY, study);
CREATE INDEX IF NOT EXISTS by_study ON folders (study);
"""
_NAMED, _DEIDENTIFIED = 1, 2  # SQLite's `user_version`, which is 0 in a new database


class Ledger:
    """A database in the output folder, which one run holds at a time; without outputs, a temporary one.

    A `study` is any name for one Study Instance UID, and `inputs` a digest of all that its result depends on.
    """

    def __init__(self, outputs: Outputs | None, say: Callable[[str], None]) -> None:
        self._out = out = outputs.folder if outputs else None
        self._nifti = bool(outputs and outputs.nifti)
        if out:
            out.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(out / LEDGER if out else "", timeout=1, check_same_thread=False)
        try:
            self._take(say)
            self._keep_apart(_DEIDENTIFIED if outputs and outputs.key_file else _NAMED)
            self._db.executescript(_TABLES)
        except BaseException:
            self.close()
            raise

    def has(self, study: str, inputs: str) -> bool:
        """Tell whether a result of just these inputs is there, with all its files."""
        query = "SELECT 1 FROM results WHERE study = ? AND inputs = ? AND has_nifti >= ?"
        if not (self._out and self._db.execute(query, (study, inputs, self._nifti)).fetchone()):
            return False
        result = self.result(study)
        files = [
            (folder, name) for exam in result.exams for folder, names in exam.files.items() for name in names
        ]
        return result.lasting and all(self._out.joinpath(*file).exists() for file in files)

    def result(self, study: str) -> Result:
        (text,) = self._db.execute("SELECT result FROM results WHERE study = ?", (study,)).fetchone()
        return Result.model_validate_json(text)

    def keep(self, study: str, inputs: str, result: Result) -> Result:
        """Store a result in place of the study's last, and move its files to their folders."""
        with self._db:  # a kill from here on must not leave the old result with the new files
            self._db.execute("DELETE FROM results WHERE study = ?", (study,))
        with self._db:
            if out := self._out:
                for (name,) in self._db.execute(
                    "SELECT name FROM folders WHERE study = ?", (study,)
                ).fetchall():
                    clear_attempt(out / name)
                self._db.execute("DELETE FROM folders WHERE study = ?", (study,))
                result = result.model_copy(
                    update={"exams": [self._place(out, study, each) for each in result.exams]}
                )
            row = study, inputs, self._nifti, result.model_dump_json()
            self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)
        return result

    def close(self) -> None:
        self._db.close()

    def _place(self, out: Path, study: str, exam: AssessedExam) -> AssessedExam:
        """Name each folder by its DWI's UID, with a suffix if another exam has used that UID."""
        folders, files = {}, {}
        for attempt in exam.document.assessments:
            if attempt.id not in exam.folders or not (made := Path(exam.folders[attempt.id])).exists():
                continue
            suffix = hashlib.sha256(attempt.id.encode()).hexdigest()[:32]
            for name in (attempt.dwi_series_uid, f"{attempt.dwi_series_uid}_{suffix}"):
                if self._db.execute("INSERT OR IGNORE INTO folders VALUES (?, ?)", (name, study)).rowcount:
                    break
            clear_attempt(out / name)
            (out / name).mkdir(exist_ok=True)
            folders[attempt.id] = name
            files[name] = [path.replace(out / name / path.name).name for path in sorted(made.iterdir())]
        return exam.model_copy(update={"folders": folders, "files": files})

    def _take(self, say: Callable[[str], None]) -> None:
        has_said = False
        while True:
            try:
                self._db.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT;")
                return
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise ProstateQCError(
                        f"Cannot use {LEDGER} in {self._out}: {error}. Delete it to assess every exam anew."
                    ) from error
                if not has_said:
                    say(f"Waiting for another run that writes to {self._out}")
                has_said = True

    def _keep_apart(self, kind: int) -> None:
        """Let no de-identified results share a folder with anything that may name a patient."""
        (before,) = self._db.execute("PRAGMA user_version").fetchone()
        if before == _DEIDENTIFIED and kind == _NAMED:
            raise ProstateQCError(
                f"{self._out} holds de-identified results. Add --deidentify, or choose another folder."
            )
        if self._out and kind == _DEIDENTIFIED and before != kind:
            is_empty = all(path.name.startswith(LEDGER) for path in self._out.iterdir())
            if before or not is_empty:
                raise ProstateQCError(
                    f"{self._out} holds other files, which may name patients. Choose an empty folder."
                )
        self._db.execute(f"PRAGMA user_version = {kind}")
