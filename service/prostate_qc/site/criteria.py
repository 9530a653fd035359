"""What one scanner's scans are judged by: its limits, and the sets and the ensemble that answer for it."""

from dataclasses import replace

from sqlalchemy.orm import Session

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.prototypes import PrototypeSet
from prostate_qc.site.adaptation.sets import answering
from prostate_qc.site.installed import installed, limits_for
from prostate_qc.store.database import Store


def criteria_for(store: Store, session: Session, scanner: str | None) -> Criteria:
    """Lay the scanner's limits and the active adaptations over the bundle's criteria, anew for each exam."""
    models = installed(store, limits_for(store, session, scanner))
    criteria = models.criteria
    for row in answering(session, models, scanner).values():
        if row.ensemble:
            criteria = replace(criteria, ensemble=row.ensemble)
        else:
            sets = criteria.prototype_sets | {row.task: row.prototypes(models)}
            criteria = replace(criteria, prototype_sets=sets)
    return criteria


def active_sets(store: Store, session: Session, scanner: str) -> dict[str, PrototypeSet]:
    """Give the prototype sets that answer for a scanner, by task."""
    return criteria_for(store, session, scanner).prototype_sets
