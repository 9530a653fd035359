from prostate_qc.site.grading.labels import tasks  # noqa: F401


def of_study(session: object, study_id: int) -> dict[tuple[str, str], str]:
    return {}
