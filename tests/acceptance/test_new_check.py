"""A check is one source file: the manual's own example reaches every place where results are shown."""

import csv
import re
from pathlib import Path

from pydicom.uid import ComprehensiveSRStorage
from pynetdicom import AE, StoragePresentationContexts, evt

from tests.harness.exams import new_exam
from tests.harness.service import Service
from tests.harness.system import eventually, free_port

ROOT = Path(__file__).parents[2]
IMPORTS = """
from prostate_qc.checks.check import Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence
from prostate_qc.results import Bounds, Note
"""
CODE, LABEL = "t2_clipping", "Pixels at the top of the range"


def with_the_manuals_check(folder):
    """The environment of a product whose package of checks has one more file."""
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    (folder / "checks").mkdir()
    (folder / "checks/clipping.py").write_text(IMPORTS + example)
    extend = f"import prostate_qc.checks.t2 as t2; t2.__path__.append({str(folder / 'checks')!r})"
    (folder / "sitecustomize.py").write_text(extend)
    return {"PYTHONPATH": f"{folder}:{ROOT / 'service'}"}


def test_a_new_check_is_in_the_document_the_pages_the_command_line_the_exports_and_the_report(tmp_path):
    stored, exam, archive = {}, new_exam(tmp_path), AE("PACS")
    archive.supported_contexts = StoragePresentationContexts

    def keep(event):
        stored[event.request.AffectedSOPClassUID] = str(event.dataset)
        return 0

    pacs = {"host": "127.0.0.1", "port": free_port(), "ae_title": "PACS"}
    archive.start_server(("127.0.0.1", pacs["port"]), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    limits = {"checks": {CODE: {"marginal": 0}}}
    try:
        with Service(
            tmp_path, env=with_the_manuals_check(tmp_path), pacs=pacs, limits=limits, quiet_s=1
        ) as site:
            site.send(exam.images)
            study = site.study(exam.uid)
            assert (study["recommendation"], study["advice"][0]["code"]) == ("review", "lower_gain")
            assert study["t2_checks"][0]["checks"][0]["code"] == CODE
            assert (
                LABEL
                in site.http.get(f"/assessments/{study['assessments'][0]['id']}", follow_redirects=True).text
            )
            (row,) = csv.DictReader(site.http.get("/api/v1/verdicts.csv").text.splitlines())
            assert float(row[CODE]) > 0
            assert LABEL in eventually(lambda: stored.get(ComprehensiveSRStorage))
    finally:
        archive.shutdown()
    assert LABEL in site.command("assess", str(exam.folder)).stdout
