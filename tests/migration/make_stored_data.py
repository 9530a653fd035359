"""Archive what this release stores: `python -m tests.migration.make_stored_data`.

One phantom exam is assessed and past its retention. Another, coarse to keep the archive small, is unfinished.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.store.backup import back_up
from prostate_qc.store.database import Store
from prostate_qc.store.retention import delete_old_pixels
from tests.harness.service import ROLES, Service

if __name__ == "__main__":
    with TemporaryDirectory() as scratch, Service(scratch, roles=ROLES) as site:
        finished, unfinished = PhantomExam(patient_name="PHANTOM^DISTORTED"), PhantomExam(slices=20)
        site.send(finished.t2() + finished.dwi(warp_mm=9))
        documents = [site.study(finished.study_uid)]
        delete_old_pixels(Store(site.store.settings.model_copy(update={"retention_days": 0})))
        site.kill("inference")
        site.send(unfinished.t2(matrix=96) + unfinished.dwi(b_values=(50, 800), matrix=64))
        documents.append(site.study_when(unfinished.study_uid, lambda study: study["state"] == "processing"))
        site.stop()
        back_up(site.store, backup := Path(scratch, "backup"))
        for derived in [path for path in backup.glob("studies/*/*/*") if path.suffix != ".dcm"]:
            derived.unlink()  # large, and made again for an unfinished exam
        (backup / "documents.json").write_text(json.dumps(documents))
        shutil.make_archive(
            str(Path(__file__).with_name(f"stored-{version('prostate-qc')}")), "xztar", backup
        )
