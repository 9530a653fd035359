"""Archive a small site as this release stores it: `python -m tests.migration.make_stored_data`.

The archive holds the site's data folder, a backup of it, a reader's token, and the answers that the REST API
gave. The site has five phantom exams with a repeat each, grades, actions, an active prototype set and a
scanner in shadow mode. The pixels are coarse, to keep the archive small.
"""

import filecmp
import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from prostate_qc.imaging.archive import pack, unpack
from prostate_qc.imaging.volume import Volume
from prostate_qc.simulation.phantom_exam import PhantomExam
from tests.harness.service import Service

CACHED = {".t2", ".pair", ".maps", ".gland"}


def coarse(images):
    for image in images:
        image.PixelData = (image.pixel_array // 64 * 64).tobytes()
    return images


def a_days_work(site):
    """Return the reader's token, and the paths whose answers must outlast an upgrade."""

    def ask(method, path, body=None, token=site.token):
        headers = {"Authorization": f"Bearer {token}"}
        answer = site.http.request(method, f"/api/v1{path}", json=body, headers=headers)
        assert answer.is_success, answer.text
        return answer.json()

    reader = ask("POST", "/tokens", {"name": "reader one", "role": "reader"})["token"]
    paths = ["/scanners", "/tokens", "/tasks", "/adaptations/1"]
    for seed, scanner in enumerate(["MR1"] * 4 + ["MR2"]):
        exam = PhantomExam(seed=seed, accession_number=f"A{seed}", slices=18, gland_ml=35)
        first, repeat = (exam.dwi(mm, b_values=(50, 800), matrix=64, repeat=mm == 0) for mm in (9, 0))
        site.send(coarse([*exam.t2(matrix=96), *first, *repeat]), scanner)
        scans = [f"/assessments/{each['id']}" for each in site.study(exam.study_uid)["assessments"]]
        for scan, label, score in zip(scans, ["severe", "acceptable"], [2, 4], strict=True):
            ask("PUT", f"{scan}/labels/distortion", {"label": label}, reader)
            ask("PUT", f"{scan}/labels/pi_qual", {"label": score, "pi_qual_version": "v1"})
        ask(
            "PUT",
            f"{scans[0]}/action",
            {"action": "rescanned"} if seed else {"action": "went_on", "reason": "no_time"},
        )
        study = f"/studies/{exam.study_uid}"
        paths += [
            study,
            f"{study}/history",
            f"{study}/actions",
            f"/audit?action=labelled&study_instance_uid={exam.study_uid}",
        ]
    ask("POST", "/tasks", {"name": "biopsy_ready", "better": "yes", "worse": "no"})
    ask("POST", "/adaptations", {"task": "pi_qual"})
    ask("POST", "/adaptations/1/activate")
    ask("PATCH", "/scanners/MR1", {"remedies": ["multi_shot"], "validated": True})
    ask("PATCH", "/scanners/MR2", {"shadow": True})
    return reader, {
        path: ask("GET", path) for path in [*paths, "/labels?task=distortion", "/labels?task=pi_qual"]
    }


def coarsen(path):
    sealed = path.read_bytes()
    volumes, facts = unpack(sealed[8:] if sealed.startswith(b"PQC1") else sealed)
    for name, volume in volumes.items():
        voxels, (_, rows, columns, *_) = volume.voxels, volume.voxels.shape
        step = float(np.abs(voxels).max(initial=0)) / 8 or 1
        blocks = (np.round(voxels[:, ::6, ::6] / step) * step).astype(voxels.dtype)
        volumes[name] = Volume(blocks.repeat(6, 1).repeat(6, 2)[:, :rows, :columns], volume.affine)
    path.write_bytes(pack(volumes, **facts))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        with Service(scratch) as site:
            reader, answers = a_days_work(site)
        for path in [path for path in site.data_dir.glob("studies/*/*/*") if path.suffix in CACHED]:
            coarsen(path)
        kept = Path(scratch, "kept")
        kept.mkdir()
        site.command("backup", str(kept / "backup")).check_returncode()
        shutil.copytree(site.data_dir, kept / "data", ignore=shutil.ignore_patterns("bell*", "*.lock"))
        for copy in kept.glob("backup/studies/*/*/*"):  # a link costs the archive nothing
            if filecmp.cmp(copy, original := kept / "data" / copy.relative_to(kept / "backup")):
                copy.unlink()
                copy.hardlink_to(original)
        (kept / "answers.json").write_text(json.dumps({"reader": reader, "answers": answers}))
        name = f"site-{version('prostate-qc')}"
        shutil.make_archive(str(Path(__file__).with_name(name)), "xztar", kept)
