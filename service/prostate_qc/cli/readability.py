"""`prostate-qc evaluate readability`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_qc.cli.evaluate import Bundle
from prostate_qc.cli.serve import Config
from prostate_qc.cli.train import Work


def readability(
    exams: Annotated[
        Path, typer.Argument(exists=True, help="A folder of sound DICOM exams, each with a T2 and a DWI.")
    ],
    patient: Annotated[list[str] | None, typer.Option(help="Only this patient ID. Repeat it.")] = None,
    copies: Annotated[int, typer.Option(min=1, help="Of each scan, for each ruin and look-alike.")] = 1,
    bundle: Bundle = None,
    config: Config = None,
    work: Work = Path("runs"),
) -> None:
    """Verdicts on real exams under simulated faults and harmless look-alikes, with your own limits."""
    from prostate_qc.assess.examiner import Examiner
    from prostate_qc.evaluation.readability.report import readability_report
    from prostate_qc.settings import load_settings

    examiner = Examiner(load_settings(config, bundle=bundle))
    typer.echo(readability_report(examiner, exams, patient or [], copies, work))
