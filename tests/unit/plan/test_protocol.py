from tests.harness.series import (
    Study,
    dwi,
    t2,
)

WIDE = {"spacing_mm": (16, 19, 5)}


def protocol(*series):
    return {note.code: note.text for note in Study(*series).attempt.protocol}


def test_a_protocol_that_follows_pi_rads_has_no_notes_and_one_that_does_not_has_them_all():
    fine = {"AcquisitionMatrix": [0, 448, 320, 0]}
    good = (
        t2(**fine),
        t2(1, geometry={"tilt_degrees": 90}),
        dwi(3, [50, 800, 1400], AcquisitionMatrix=[96, 0, 0, 96]),
    )
    assert protocol(*good) == {}
    wide = {"geometry": WIDE, "SliceThickness": 4.5, "AcquisitionMatrix": [128, 0, 0, 96]}
    notes = protocol(t2(**wide), dwi(3, [150, 700], EchoTime=95, RepetitionTime=2000, **wide))
    both = [
        f"{name}_{what}"
        for name in ("t2", "dwi")
        for what in ("thickness", "gap", "field_of_view", "resolution")
    ]
    others = [
        "t2_second_plane",
        "dwi_echo_time",
        "dwi_repetition_time",
        "dwi_low_b",
        "dwi_middle_b",
        "dwi_high_b",
    ]
    assert sorted(notes) == sorted(both + others)
    assert "4.0 mm (phase) × 3.0 mm" in notes["dwi_resolution"]
