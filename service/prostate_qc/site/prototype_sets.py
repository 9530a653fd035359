from prostate_qc.site.criteria import active_sets, criteria_for  # noqa: F401
