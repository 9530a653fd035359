"""Finding a study by part of a name, ID or accession number, whatever its letter case and accents."""

import unicodedata

from sqlalchemy import Connection, ForeignKey, Select, false, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store.columns import Base
from prostate_qc.store.database import upsert

MOST_WORDS = 8  # more than any name has; each costs a pass over all studies
# Unicode does not take these letters apart. DICOM's separators become spaces, and apostrophes are dropped.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("^=,·", " ")
    | dict.fromkeys("'`\u2019\u02bc", "")
)


class SearchText(Base):
    """A study's name, ID and accession number as `folded` gives them. It is narrow, so quick to read."""

    __tablename__ = "search_texts"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)
    text: Mapped[str]


def folded(text: str) -> str:
    """Reduce text to words in lower case, without accents, between single spaces."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    bare = "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Cf"))
    return " ".join(bare.translate(_PLAIN).split())


def note(
    via: Session | Connection, study_id: int, *, patient_name: str, patient_id: str, accession_number: str
) -> None:
    """Make a new or renamed study findable."""
    text = folded(f"{patient_name} {patient_id} {accession_number}")
    first = upsert(via, SearchText).values(study_id=study_id, text=text)
    via.execute(first.on_conflict_do_update(index_elements=["study_id"], set_={"text": text}))


def matching(typed: str) -> Select[int]:
    """Select the ids of the studies in which every typed word is found, in any order."""
    words = folded(typed).split()[:MOST_WORDS]
    found = [SearchText.text.contains(word, autoescape=True) for word in words]
    return select(SearchText.study_id).where(*found or [false()])
