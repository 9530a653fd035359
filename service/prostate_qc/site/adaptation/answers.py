"""What the prototype sets and the ensemble said of one scan, in words."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.results import DwiVerdict, PrototypeEvidence
from prostate_qc.site.adaptation.sets import Adaptation, Kind
from prostate_qc.site.grading.names import ScanName
from prostate_qc.site.tasks import DISTORTION_TASK, Task, in_words, with_classes
from prostate_qc.store.blinding import Sight
from prostate_qc.store.tables import Assessment


@dataclass(frozen=True)
class Near:
    assessment_id: str
    name: ScanName
    label: str


@dataclass(frozen=True)
class Answer:
    """`words` reads like 'PI-QUAL v1: 4 or more'. `source` says what answered, and `margin` how clearly."""

    words: str
    source: str
    margin: str
    nearest: list[Near]


def answers(session: Session, sight: Sight, tasks: list[Task], verdict: DwiVerdict) -> list[Answer]:
    """Word each prototype set's answer, and then the ensemble's."""
    found = [_of_set(session, sight, tasks, name, each) for name, each in verdict.prototypes.items()]
    if (probability := verdict.rescan_probability) is not None:
        refits = session.scalars(select(Adaptation).filter_by(kind=Kind.ENSEMBLE))
        own = [row.id for row in refits if row.ensemble and row.ensemble.version == verdict.ensemble_version]
        source = f"AutoIQ's ensemble {verdict.ensemble_version}" + (
            f", this site's refit {own[0]}" if own else ""
        )
        words = f"{DISTORTION.capitalize()}: {DISTORTION_TASK.classes[probability > 0.5]}"
        found.append(Answer(words, source, f"probability of severe {probability:.0%}", []))
    return found


def _of_set(
    session: Session, sight: Sight, tasks: list[Task], name: str, evidence: PrototypeEvidence
) -> Answer:
    """Nearest scans that have been erased since, or are hidden, are left out."""
    task = with_classes(tasks, name, list(evidence.distances)[1])
    nearer, farther = sorted(evidence.distances, key=evidence.distances.__getitem__)
    wanted = select(Assessment).where(Assessment.id.in_([each.assessment_id for each in evidence.nearest]))
    rows = session.scalars(wanted.options(joinedload(Assessment.scan), joinedload(Assessment.study)))
    names = {row.id: ScanName.of(row.scan, row.study) for row in rows if sight.sees(row.study)}
    whose = "This site's prototype set" if evidence.nearest else "The bundled prototypes"
    return Answer(
        words=f"{task.title}: {in_words(nearer)}",
        source=f"{whose} {evidence.prototype_set}",
        margin=f"{evidence.distances[nearer]:.2f} away from '{in_words(nearer)}', "
        f"but {evidence.distances[farther]:.2f} from '{in_words(farther)}'",
        nearest=[
            Near(each.assessment_id, names[each.assessment_id], in_words(each.label))
            for each in evidence.nearest
            if each.assessment_id in names
        ],
    )
