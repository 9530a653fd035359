"""What a run says while it works."""

import time
from collections.abc import Callable, Iterable

from prostate_qc.archive.files import BadFile

MAX_NAMED_FILES = 10
COUNT_FILES_EVERY_S = 5.0


class Progress:
    """Gives lines of progress to `say`, and skipped files to `warn`, by name if `names_files`."""

    def __init__(
        self, say: Callable[[str], None], warn: Callable[[str], None], *, names_files: bool = True
    ) -> None:
        self.say = say
        self._warn = warn
        self._names_files = names_files
        self._skipped = self._total = self._owed = 0
        self._first_done: tuple[float, int] | None = None

    def list_files(self, listed: Iterable[str | BadFile], on_studies: Callable[[int], None]) -> None:
        """Follow the listing of a source, which gives each file's study. `on_studies` gets their count."""
        studies: set[str] = set()
        said_at = time.monotonic()
        for count, each in enumerate(listed, 1):
            if isinstance(each, BadFile):
                self.skipped(each)
            elif each not in studies:
                studies.add(each)
                on_studies(len(studies))
            if time.monotonic() - said_at > COUNT_FILES_EVERY_S:
                self.say(f"Listing: {count:,} files of {len(studies):,} exams so far")
                said_at = time.monotonic()
        if self._skipped > MAX_NAMED_FILES:
            self._warn(f"Skipped {self._skipped - MAX_NAMED_FILES:,} more files.")
        self._skipped = 0

    def skipped(self, file: BadFile) -> None:
        self._skipped += 1
        if self._skipped <= MAX_NAMED_FILES:
            self._warn(f"Skipped {file.source if self._names_files else 'a file'}: {file.reason}")

    def begin(self, total: int, owed: int) -> None:
        """Say how many exams there are, and how many of them are still to be assessed."""
        self._total, self._owed = total, owed
        before = f", of which {total - owed:,} assessed before" if owed < total else ""
        self.say(f"Found {total:,} exam{'s' * (total != 1)}{before}")

    def advance(self) -> None:
        """Count one exam. The pace is taken from the first on, since that one also waits for the models."""
        self._owed -= 1
        started_at, owed_then = self._first_done = self._first_done or (time.monotonic(), self._owed)
        line = f"Assessed {self._total - self._owed:,} of {self._total:,}"
        if 0 < self._owed < owed_then - 1:
            pace_s = (time.monotonic() - started_at) / (owed_then - self._owed)
            line += f", about {_duration(pace_s * self._owed)} left"
        self.say(line)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
