"""The two-class questions that readers answer, and the ways in which they write an answer."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from prostate_qc.assess.prototypes import DISTORTION, DISTORTION_CLASSES
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Value
from prostate_qc.spreadsheets.reading import keyword

PI_QUAL = "pi_qual"
PiQualVersion = Literal["v1", "v2"]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=40)]

# The lowest diagnostic score and the highest score. Version 2 has three grades, so it cannot be cut at 4.
PI_QUAL_SCALES: dict[PiQualVersion, tuple[int, int]] = {"v1": (4, 5), "v2": (2, 3)}
PI_QUAL_WORDS = {
    "v1": ("very poor", "poor", "sufficient", "good", "optimal"),
    "v2": ("inadequate", "acceptable", "optimal"),
}


class Task(Value):
    name: Name
    better: Name
    worse: Name = Field(description="The class whose probability is reported")
    pi_qual_version: PiQualVersion | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.better == self.worse:
            raise ValueError("the two classes need different names")
        return self

    @property
    def classes(self) -> tuple[str, str]:
        return self.better, self.worse

    @property
    def title(self) -> str:
        return (
            f"PI-QUAL {self.pi_qual_version}"
            if self.pi_qual_version
            else self.name.replace("_", " ").capitalize()
        )

    @property
    def key(self) -> str:
        """Name the task with its version, as the addresses of pages do."""
        return f"{self.name} {self.pi_qual_version or ''}".strip()

    @property
    def scores(self) -> range:
        """List the PI-QUAL scores; other tasks have none."""
        return range(1, PI_QUAL_SCALES[self.pi_qual_version][1] + 1 if self.pi_qual_version else 1)

    @property
    def choices(self) -> dict[str, str]:
        """Word each answer that a reader chooses from: the scores, or else the classes."""
        if not self.pi_qual_version:
            return {name: in_words(name) for name in self.classes}
        return {
            str(score): f"{score} {PI_QUAL_WORDS[self.pi_qual_version][score - 1]}" for score in self.scores
        }

    def score_of(self, answer: str) -> int | None:
        """Read the PI-QUAL score, if the answer is one."""
        return next((score for score in self.scores if str(score) == _word(answer)), None)

    def class_of(self, answer: str) -> str:
        """Read an answer: a class's name, or for distortion 0 or 1, or for PI-QUAL the score."""
        words = {name: name for name in self.classes}
        if self.name == DISTORTION:
            words |= {"0": self.better, "1": self.worse}
        if self.pi_qual_version:
            cut = PI_QUAL_SCALES[self.pi_qual_version][0]
            words |= {str(score): self.classes[score < cut] for score in self.scores}
        if (word := _word(answer)) not in words:
            raise ProstateQCError(f"'{answer}' is no label for {self.title}. Use one of: {', '.join(words)}.")
        return words[word]


def _word(answer: str) -> str:
    return re.sub(r"(?<=^\d)[.,]0+$", "", keyword(answer))


def in_words(label: str) -> str:
    """Spell a class as people say it: 'v1_4_or_more' is '4 or more'."""
    return re.sub(r"^v\d_(?=\d_or_more$|under_\d$)", "", label).replace("_", " ")


DISTORTION_TASK = Task(name=DISTORTION, better=DISTORTION_CLASSES[0], worse=DISTORTION_CLASSES[1])
BUILT_IN = [
    DISTORTION_TASK,
    *(
        Task(
            name=PI_QUAL,
            better=f"{version}_{cut}_or_more",
            worse=f"{version}_under_{cut}",
            pi_qual_version=version,
        )
        for version, (cut, _) in PI_QUAL_SCALES.items()
    ),
]


def named(tasks: list[Task], name: str) -> list[Task]:
    """Find a task by its name: one, or PI-QUAL in each of its versions."""
    if found := [task for task in tasks if task.name == keyword(name)]:
        return found
    known = ", ".join(dict.fromkeys(task.name for task in tasks))
    raise ProstateQCError(f"There is no task called '{name}'. The tasks are: {known}.")


def choose(tasks: list[Task], name: str, pi_qual_version: str | None) -> Task:
    """Find one task. PI-QUAL needs its version, since a score means different things in the two."""
    found = named(tasks, name)
    if keyword(name) != PI_QUAL:
        return found[0]
    number = re.fullmatch(r"(?:pi_?qual_?)?(?:v|version)?_?(\d)(?:[.,]0)?", keyword(pi_qual_version or ""))
    for task in found:
        if number and task.pi_qual_version == f"v{number[1]}":
            return task
    raise ProstateQCError(
        "Name the PI-QUAL version: pi_qual_version is v1 (scores 1 to 5) or v2 (scores 1 to 3)."
    )


def with_key(tasks: list[Task], key: str) -> Task:
    """Find one task by its `Task.key`."""
    name, _, version = key.partition(" ")
    return choose(tasks, name, version)


def with_classes(tasks: list[Task], name: str, worse: str) -> Task:
    """Find the task, in the version that has this worse class."""
    return next(task for task in named(tasks, name) if task.worse == worse)
