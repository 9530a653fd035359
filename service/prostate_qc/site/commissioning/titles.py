"""How the report names a check."""

from prostate_qc.checks.catalogue import catalogue


def title_of(code: str) -> str:
    """Name a check with its series, since the report lists those of the T2 and of the DWI together."""
    check = catalogue()[code]
    series = check.role.upper()
    return check.label if series in check.label else f"{series}: {check.label}"
