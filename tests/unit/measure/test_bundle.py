import shutil
import subprocess

import pytest
from safetensors.numpy import load_file, save_file

from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.bundle import (
    DEFAULT_BUNDLE,
    DISPLACEMENT,
    ENSEMBLE,
    FILES,
    MANIFEST,
    MANIFEST_HEADING,
    SEGMENTER,
    bundle_file,
    bundle_version,
    write_manifest,
)


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")


def retrain(path):
    save_file({name: weights * 1.01 for name, weights in load_file(path).items()}, path)


def overwrite(path, replacement):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(replacement)


def as_of_first_release(bundle):
    manifest = bundle / MANIFEST
    manifest.write_text(manifest.read_text().replace(f"{MANIFEST_HEADING}\n", ""))


def test_the_manifest_and_the_card_describe_the_built_in_files():
    checked = subprocess.check_output(
        ["sha256sum", "--strict", "-c", MANIFEST], cwd=DEFAULT_BUNDLE, text=True
    )
    assert checked.splitlines() == [f"{name}: OK" for name in sorted(FILES)]
    assert MANIFEST_HEADING in (DEFAULT_BUNDLE / MANIFEST).read_text()
    assert bundle_version(DEFAULT_BUNDLE) in (DEFAULT_BUNDLE / "MODEL_CARD.md").read_text()


def test_the_bundle_stays_under_30_mb():
    assert sum(path.stat().st_size for path in DEFAULT_BUNDLE.iterdir()) < 30e6


@pytest.mark.parametrize("name", FILES)
def test_one_changed_byte_in_any_file_is_refused_by_name(bundle, name):
    overwrite(bundle / name, b"\x7f\x7f")
    with pytest.raises(ProstateQCError, match=f"{name} is damaged"):
        bundle_version(bundle)


@pytest.mark.parametrize("has_stale_manifest", [True, False])
def test_a_bundle_trained_under_the_first_release_loads(bundle, has_stale_manifest):
    retrain(bundle / SEGMENTER)
    as_of_first_release(bundle)
    if not has_stale_manifest:
        (bundle / MANIFEST).unlink()
    assert bundle_version(bundle) != bundle_version(DEFAULT_BUNDLE)


def test_a_lost_block_or_end_shows_without_a_checksum(bundle):
    as_of_first_release(bundle)
    overwrite(bundle / DISPLACEMENT, bytes(4096))
    (bundle / SEGMENTER).write_bytes((bundle / SEGMENTER).read_bytes()[:-100])
    for name in (DISPLACEMENT, SEGMENTER):
        with pytest.raises(ProstateQCError, match=f"{name} is damaged"):
            bundle_file(bundle, name)


def test_a_bundle_borrows_what_it_lacks_and_its_version_says_so(bundle):
    for name in (SEGMENTER, ENSEMBLE):
        (bundle / name).unlink()
    assert bundle_file(bundle, SEGMENTER) == DEFAULT_BUNDLE / SEGMENTER
    assert bundle_file(bundle, DISPLACEMENT) == bundle / DISPLACEMENT
    assert bundle_version(bundle) == f"{bundle_version(DEFAULT_BUNDLE)}+built-in.segmenter.ensemble"


def test_a_sites_own_model_that_went_missing_is_not_replaced_in_silence(bundle):
    retrain(bundle / SEGMENTER)
    write_manifest(bundle, SEGMENTER)
    (bundle / SEGMENTER).unlink()
    with pytest.raises(ProstateQCError, match=f"has lost {SEGMENTER}"):
        bundle_version(bundle)


def test_a_folder_without_models_is_refused(tmp_path):
    with pytest.raises(ProstateQCError, match="is no model bundle"):
        bundle_version(tmp_path)


def test_recording_one_model_does_not_vouch_for_another(bundle):
    overwrite(bundle / DISPLACEMENT, b"\x7f\x7f")
    retrain(bundle / SEGMENTER)
    write_manifest(bundle, SEGMENTER)
    assert bundle_file(bundle, SEGMENTER) == bundle / SEGMENTER
    with pytest.raises(ProstateQCError, match=f"{DISPLACEMENT} is damaged"):
        bundle_version(bundle)
