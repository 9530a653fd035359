"""A sound phantom for the checks of a DWI, which can then be run without any network."""

from dataclasses import replace
from functools import cache

import numpy as np

from prostate_qc.assess.dwi import check_readability
from prostate_qc.checks.dwi.evidence import DwiEvidence
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import CheckStatus, Limits, ScanProtocol
from prostate_qc.simulation.faults.dwi import DWI_FAULTS
from prostate_qc.simulation.faults.subject import Subject, with_maps
from prostate_qc.simulation.phantom import Pelvis

UNMOVED = Volume(np.zeros((1, 1, 1, 3), np.float32), np.eye(4))


def _grid(pixel_mm, count):
    return Grid.around(np.zeros(3), np.eye(3), np.array([pixel_mm, pixel_mm, 3.0]), (22, count, count))


@cache
def sound():
    """b = 50, 400 and 800, with an ADC map and a calculated b = 1400."""
    pelvis = Pelvis(0, 45)
    t2, acquired = pelvis.scan(_grid(1.0, 160)), pelvis.scan(_grid(1.8, 112), (50, 400, 800)).dwi
    dwi = with_maps(Diffusion(acquired, {1400.0: acquired[50]}, acquired[50]))
    return Subject(t2.t2, t2.gland, dwi)


def spoiled(name, severity=None, seed=0):
    """The sound DWI with one fault, by default at the mildest severity that ruins it."""
    fault = DWI_FAULTS[name]
    return fault.spoil(sound(), fault.ruined if severity is None else severity, np.random.default_rng(seed))


def with_image(name, change):
    """The sound DWI with `change` applied to the voxels of one image alone."""
    images = sound().dwi.named()
    images[name] = replace(images[name], voxels=change(images[name].voxels.copy()).astype(np.float32))
    return Diffusion.from_named(images, None)


def results(dwi, subject=None, limits=None, **facts):
    """Each check's result by its code, in the order of their precedence."""
    subject, facts = subject or sound(), {"displacement": UNMOVED, "protocol": ScanProtocol()} | facts
    evidence = DwiEvidence(dwi, subject.t2, subject.gland, **facts)
    return {each.result.code: each.result for each in check_readability(evidence, limits or Limits())}


def raised(dwi, subject=None, **facts):
    """The results that failed, then those that were marginal."""
    found = results(dwi, subject, **facts).values()
    return [
        each for status in (CheckStatus.FAIL, CheckStatus.MARGINAL) for each in found if each.status is status
    ]
