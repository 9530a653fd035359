"""Which scanner each sender's images belong to, learnt from the images as they come.

A console is known by its AE title. A router sends for several scanners: the first keeps the router's title as
its name, and each other is split off under a name of its own.
"""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.machines import Machine, configured_name
from prostate_qc.settings import Settings
from prostate_qc.store import scanners
from prostate_qc.store.columns import Base
from prostate_qc.store.tables import Study

MAX_PER_SENDER = 50  # more than a hospital group owns: a de-identifier is making up a number for each exam


class KnownMachine(Base):
    """A machine whose images a sender has brought, and the name of the scanner that they go under."""

    __tablename__ = "machines"

    id: Mapped[int] = mapped_column(primary_key=True)
    sender: Mapped[str]
    serial_number: Mapped[str]
    station_name: Mapped[str]
    model_name: Mapped[str]
    scanner: Mapped[str]

    @property
    def machine(self) -> Machine:
        return Machine.stating(self.serial_number, self.station_name, self.model_name)


def scanner_for(session: Session, settings: Settings, header: Header, sender: str, *, pulled: bool) -> str:
    """Name the scanner that made an object, and remember a new one. A `pulled` one came from an archive."""
    known = session.scalars(select(KnownMachine).order_by(KnownMachine.id)).all()
    brought = [row for row in known if row.sender == sender]
    machine, configured = Machine.of(header), configured_name(settings, header, sender)
    if len(brought) >= MAX_PER_SENDER and not _find(machine, brought):
        machine = Machine("", "", machine.model_name)
    if not any(machine):
        return configured or sender
    if row := _find(machine, brought):
        if row.machine != (
            fuller := Machine(*(old or new for old, new in zip(row.machine, machine, strict=True)))
        ):
            row.serial_number, row.station_name, row.model_name = fuller
        row.scanner = configured or row.scanner
        return row.scanner

    technique = header.technique
    if not header.frames or (technique.derived and not technique.trace_of_acquired):  # a workstation's, maybe
        of_study = session.scalar(select(Study.scanner).filter_by(key=header.exam_key))
        is_of_many = pulled or len(brought) > 1  # then a scanner's own processed map may well come first
        if of_study or not header.frames or (technique.processed and not is_of_many):
            return configured or of_study or sender
    name = configured or _new_name(session, machine, sender, known, is_relay=pulled or bool(brought))
    session.add(KnownMachine(sender=sender, scanner=name, **machine._asdict()))
    if name != sender and not configured:
        scanners.split_off(session, name, sender)
    return name


def _find(machine: Machine, brought: Sequence[KnownMachine]) -> KnownMachine | None:
    """Find a machine among a sender's. A console's images may be de-identified one day and not the next."""
    fitting = [row for row in brought if machine.may_be(row.machine)]
    exact = (row for row in fitting if row.machine == machine or machine.is_surely(row.machine))
    return next(exact, None) or next((row for row in fitting if row.scanner == row.sender), None)


def _new_name(
    session: Session, machine: Machine, sender: str, known: Sequence[KnownMachine], *, is_relay: bool
) -> str:
    seen = next((row.scanner for row in known if machine.is_surely(row.machine)), None)
    if not is_relay and (seen is None or session.get(scanners.Scanner, sender) is not None):
        return sender
    is_taken = any(row.scanner == machine.name and not machine.may_be(row.machine) for row in known)
    return seen or (machine.full_name if is_taken else machine.name)
