"""Prometheus metrics. Roles count in the database, so one scrape of the API covers them all."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store import jobs
from prostate_qc.store.blinding import Sight
from prostate_qc.store.columns import Base
from prostate_qc.store.database import Store, upsert
from prostate_qc.store.upkeep.readiness import readiness

BUCKETS_S = (0.5, 0.75, 1.0, 1.5, 2.0, 5.0, 10.0, 30.0, 120.0, float("inf"))


class Tally(Base):
    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    labels: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


@dataclass(frozen=True)
class Counter:
    name: str
    help: str
    labels: tuple[str, ...] = ()

    def add(self, session: Session, *labels: str, amount: float = 1) -> None:
        """Count in the caller's transaction."""
        first = upsert(session, Tally).values(name=self.name, labels=json.dumps(labels), value=amount)
        session.execute(
            first.on_conflict_do_update(
                index_elements=["name", "labels"], set_={"value": Tally.value + amount}
            )
        )

    def values(self, session: Session) -> dict[tuple[str, ...], float]:
        """Read the counts, by their labels."""
        rows = session.scalars(select(Tally).where(Tally.name == self.name))
        return {tuple(json.loads(row.labels)): row.value for row in rows}


VERDICTS = Counter("pqc_verdicts", "Published verdicts on attempts", ("scanner", "recommendation"))
REFUSALS = Counter("pqc_refusals", "Refused associations and objects", ("reason",))
FAILURES = Counter("pqc_failed_jobs", "Jobs given up after two tries", ("job",))
PACS_SENDS = Counter("pqc_pacs_sends", "Tries to store a result in PACS", ("outcome",))
_DELAYS = Counter("pqc_time_to_verdict_seconds", "From a study's latest image to a verdict", ("le",))


def count_verdict(
    session: Session, scanner: str, recommendation: str, delay_s: float, study_scanners: Iterable[str] = ()
) -> None:
    """Count a published verdict. It is withheld while any of its study's scanners is in shadow mode."""
    _DELAYS.add(session, "sum", amount=delay_s)  # first, so that concurrent verdicts lock rows in one order
    _DELAYS.add(session, str(next(bound for bound in BUCKETS_S if delay_s <= bound)))
    VERDICTS.add(session, scanner, recommendation, *sorted({*study_scanners} - {scanner}))


def gauge(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    """Make a gauge from its values, each under its label or its tuple of labels."""
    family = GaugeMetricFamily(name, text, labels=labels)
    for key, value in sorted(values.items()):
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


def collect(store: Store, session: Session, sight: Sight) -> Iterator[Metric]:
    """Gather the store's metrics, as far as the caller may know them."""
    for counter in (VERDICTS, REFUSALS, FAILURES, PACS_SENDS):
        values = counter.values(session)
        family = CounterMetricFamily(counter.name, counter.help, labels=counter.labels)
        for labels, value in sorted((_blinded(values, sight) if counter is VERDICTS else values).items()):
            family.add_metric(labels, value)
        yield family
    delays = _DELAYS.values(session)
    counts = accumulate(delays.get((str(bound),), 0) for bound in BUCKETS_S)
    buckets = list(zip([*map(str, BUCKETS_S[:-1]), "+Inf"], counts, strict=True))
    yield HistogramMetricFamily(_DELAYS.name, _DELAYS.help, buckets, delays.get(("sum",), 0))
    yield gauge("pqc_queue_depth", "Jobs waiting or running", ["queue"], jobs.depths(store.engine))
    yield gauge("pqc_ready", "1 if this part is ready", ["part"], readiness(store))
    with suppress(FileNotFoundError):  # `pqc_ready` tells of a data folder that is gone
        yield GaugeMetricFamily("pqc_disk_free_bytes", "In the data folder", store.files.free_mb() * 2**20)


def _blinded(verdicts: Mapping[tuple[str, ...], float], sight: Sight) -> dict[tuple[str, ...], float]:
    shown: dict[tuple[str, ...], float] = defaultdict(float)
    for (scanner, recommendation, *others), count in verdicts.items():
        shown[scanner, recommendation if sight.hidden.isdisjoint([scanner, *others]) else "withheld"] += count
    return shown
