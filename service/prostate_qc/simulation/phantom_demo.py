"""The three phantom patients of the demo, in the order in which a console sends their series."""

from typing import Literal, NamedTuple

from pydicom.dataset import Dataset

from prostate_qc.simulation.phantom_exam import PhantomExam

SEVERE_WARP_MM = 9.0


class Sending(NamedTuple):
    """Images that are sent together, and whose verdict is then waited for: a T2's, or the exam's."""

    title: str
    images: list[Dataset]
    until: Literal["t2", "exam"]


def demo_day() -> list[Sending]:
    """Draw a sound exam, one warped by gas, and one whose ruined T2 is caught and repeated before its DWI."""
    clean, distorted, restless = (
        PhantomExam(patient_name=f"PHANTOM^{name}", patient_id=name)
        for name in ("CLEAN", "DISTORTED", "RESTLESS")
    )
    return [
        Sending("clean phantom", [*clean.t2(), *clean.dwi()], "exam"),
        Sending("distorted phantom, T2 alone", distorted.t2(gas_ml=15), "t2"),
        Sending("distorted phantom", distorted.dwi(SEVERE_WARP_MM), "exam"),
        Sending("restless phantom, T2 alone", restless.t2(fault="motion"), "t2"),
        Sending(
            "restless phantom, T2 repeated and DWI", [*restless.t2(number=3), *restless.dwi(repeat=1)], "exam"
        ),
    ]
