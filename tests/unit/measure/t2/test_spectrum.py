import numpy as np
import pytest

from prostate_qc.checks.t2.stripes import Stripes
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.t2.spectrum import Spectra
from prostate_qc.measure.t2.view import View
from prostate_qc.simulation.phantom_exam import PhantomExam


@pytest.fixture(scope="module")
def scan():
    return PhantomExam().scan()


def spectra(scan, voxels):
    return Spectra(View(Volume(voxels.astype(np.float32), scan.t2.affine), scan.gland))


@pytest.mark.parametrize(("shift", "axis"), [(128, 1), (128, 2), (64, 2), (45, 1)])
def test_a_copy_reads_as_its_own_brightness(scan, shift, axis):
    voxels = scan.t2.voxels
    echo = spectra(scan, voxels + 0.3 * np.roll(voxels, shift, axis)).echo()
    assert echo == (pytest.approx(0.3, abs=0.06), pytest.approx(shift / 256))


def test_stripes_on_one_slice_are_found_there(scan):
    voxels = scan.t2.voxels.copy()
    voxels[12] += 400 * np.cos(0.7 * np.arange(256) + 0.3 * np.arange(256)[:, None])
    sound, striped = (spectra(scan, each).stripes() for each in (scan.t2.voxels, voxels))
    assert sound.value < 0.05
    assert 100 * striped.value > Stripes.bounds.fail
    assert striped.slice == 12
