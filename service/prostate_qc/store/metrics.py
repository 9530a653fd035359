"""Prometheus metrics. Roles count in the database, so one scrape of the API covers them all."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.store import jobs
from prostate_qc.store.columns import Base
from prostate_qc.store.database import Store, upsert
from prostate_qc.store.readiness import readiness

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
        first = upsert(session, Tally).values(name=self.name, labels=json.dumps(labels), value=amount)
        session.execute(
            first.on_conflict_do_update(
                index_elements=["name", "labels"], set_={"value": Tally.value + amount}
            )
        )

    def values(self, session: Session) -> dict[tuple[str, ...], float]:
        rows = session.scalars(select(Tally).where(Tally.name == self.name))
        return {tuple(json.loads(row.labels)): row.value for row in rows}


VERDICTS = Counter("pqc_verdicts", "Published verdicts on attempts", ("scanner", "recommendation"))
REFUSALS = Counter("pqc_refusals", "Refused associations and objects", ("reason",))
FAILURES = Counter("pqc_failed_jobs", "Jobs given up after two tries", ("job",))
PACS_SENDS = Counter("pqc_pacs_sends", "Tries to store a result in PACS", ("outcome",))
_DELAYS = Counter("pqc_time_to_verdict_seconds", "From a study's latest image to a verdict", ("le",))


def count_verdict(session: Session, scanner: str, recommendation: str, delay_s: float) -> None:
    _DELAYS.add(session, "sum", amount=delay_s)  # first, so that concurrent verdicts lock rows in one order
    _DELAYS.add(session, str(next(bound for bound in BUCKETS_S if delay_s <= bound)))
    VERDICTS.add(session, scanner, recommendation)


@dataclass(frozen=True)
class _Collector:
    store: Store

    def collect(self) -> Iterator[Metric]:
        with self.store.read() as session:
            for counter in (VERDICTS, REFUSALS, FAILURES, PACS_SENDS):
                family = CounterMetricFamily(counter.name, counter.help, labels=counter.labels)
                for labels, value in counter.values(session).items():
                    family.add_metric(labels, value)
                yield family
            delays = _DELAYS.values(session)
        counts = [delays.get((str(bound),), 0) for bound in BUCKETS_S]
        names = [*map(str, BUCKETS_S[:-1]), "+Inf"]
        buckets = [(name, sum(counts[: index + 1])) for index, name in enumerate(names)]
        yield HistogramMetricFamily(_DELAYS.name, _DELAYS.help, buckets, delays.get(("sum",), 0))
        levels: list[tuple[str, str, str, Mapping[str, float]]] = [
            ("pqc_queue_depth", "Jobs waiting or running", "queue", jobs.depths(self.store.engine)),
            ("pqc_ready", "1 if this part is ready", "part", readiness(self.store)),
        ]
        for name, text, label, values in levels:
            gauge = GaugeMetricFamily(name, text, labels=[label])
            for key, level in values.items():
                gauge.add_metric([key], level)
            yield gauge
        yield GaugeMetricFamily(
            "pqc_disk_free_bytes", "In the data folder", self.store.files.free_mb() * 2**20
        )


def render(store: Store) -> bytes:
    return generate_latest(_Collector(store))
