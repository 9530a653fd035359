"""The tables count what they say they count."""

from prostate_qc.evaluation.readability.report import report
from prostate_qc.evaluation.readability.trials import FAULTS, Trial, Truth, alterations


def flawless(alteration):
    is_ruined = alteration.truth is Truth.RUINED
    check = FAULTS[alteration.role, alteration.name].check if is_ruined else None
    return Trial(
        **dict(alteration),
        patient="one",
        recommendation="rescan" if is_ruined else "accept",
        at_fault=[alteration.role] * is_ruined,
        first_reason=check or "t2_acceptable",
        failed=[check] * is_ruined,
        marginal=[],
        not_judged=[],
    )


def test_more_copies_extend_the_list_so_that_a_log_can_be_resumed():
    assert alterations(4)[: len(alterations(2))] == alterations(2)


def test_each_kind_of_error_is_counted_once():
    trials = [flawless(each) for each in alterations(1)]
    ruins = [index for index, each in enumerate(trials) if each.truth is Truth.RUINED]
    errors = {
        ruins[0]: {"recommendation": "accept", "at_fault": [], "failed": [], "first_reason": "t2_acceptable"},
        ruins[1]: {"at_fault": ["t2", "dwi"]},
        ruins[2]: {"first_reason": "severe_distortion"},
        1: {"recommendation": "review", "marginal": ["dwi_void"]},
    }
    text = report([Trial(**dict(each) | errors.get(index, {})) for index, each in enumerate(trials)])
    count = len(ruins)
    assert f"| Ruined | `accept` | 1 of {count} " in text
    assert f"| Ruined | the right series is at fault | {count - 2} of {count} " in text
    assert f"| Ruined | the right fault is named first | {count - 2} of {count} " in text
    assert "| tumour | 0/1/0/0 | `dwi_void` 1 |" in text
    assert "| DWI | stagger | *1 mm*: 1/0/0/0; 2 mm: 1/0/0/0; 3 mm: 1/0/0/0; **4 mm**: 0/0/1/0;" in text
