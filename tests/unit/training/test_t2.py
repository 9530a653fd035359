import numpy as np
import pytest
import SimpleITK as sitk
from safetensors.numpy import load_file

from prostate_qc.dicom.mr_writer import save
from prostate_qc.imaging.files import write_mask
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, T2, bundle_version
from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.training.loop import Schedule
from prostate_qc.training.patients import Learned
from prostate_qc.training.t2 import sources_of, train_into
from prostate_qc.training.t2_samples import draw_sample


def test_samples_are_finite_and_hold_sound_and_ruined_slices():
    sources, rng = sources_of([], [PhantomExam().scan().t2]), np.random.default_rng(0)
    samples = [draw_sample(sources, rng) for _ in range(200)]
    assert all(np.isfinite(part).all() for sample in samples for part in sample)
    artefacts = np.array([sample.artefact[2:6, 2:6].mean() for sample in samples])
    assert (artefacts == 0).mean() == pytest.approx(0.5, abs=0.15)
    assert (artefacts > 0.1).mean() > 0.1


def test_a_bundle_with_only_a_trained_t2_network_borrows_the_rest(tmp_path):
    exam = PhantomExam()
    scan = exam.scan(128)
    write_mask(scan.gland, scan.gland.grid, tmp_path / "gland.nii.gz")
    sitk.WriteImage(scan.t2.to_itk(), tmp_path / "t2.nii.gz")
    (tmp_path / "cases.csv").write_text("image,mask,patient\nt2.nii.gz,gland.nii.gz,one\n")
    save(exam.t2(matrix=128), tmp_path / "series")

    bundle, start = tmp_path / "bundle", DEFAULT_BUNDLE / T2
    train_into(bundle, tmp_path / "cases.csv", [tmp_path / "series"], Schedule(2, 4, 0.05), None, start)

    before, after = load_file(start), load_file(bundle / T2)
    assert not np.array_equal(before["maps.weight"], after["maps.weight"])
    assert bundle_version(bundle).endswith("+built-in.segmenter.displacement.protonet.ensemble.prototypes")
    assert sorted(path.name for path in bundle.iterdir()) == ["manifest.sha256", "patients.json", T2]
    assert all(patient in Learned.by(bundle, T2) for patient in ("one", exam.patient_id))
