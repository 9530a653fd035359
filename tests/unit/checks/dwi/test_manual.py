"""The manual's table says what the checks do."""

import re
from pathlib import Path

from prostate_qc.checks.catalogue import checks_of
from prostate_qc.checks.dwi.evidence import DwiCheck

MANUAL = Path(__file__).parents[4] / "docs" / "checks.md"


def test_the_table_lists_each_check_in_order_with_its_limits():
    rows = re.findall(r"^\| `(dwi_\w+)` \|[^|]+\| ([\d.]*)[^|]*\| ([\d.]+)", MANUAL.read_text(), re.MULTILINE)
    listed = [(code, float(marginal) if marginal else None, float(fail)) for code, marginal, fail in rows]
    assert listed == [(each.code, each.bounds.marginal, each.bounds.fail) for each in checks_of(DwiCheck)]
