from tests.unit.assess.verdicts import codes, concluded, of_dwi


def test_attempts_are_compared_and_the_best_is_named():
    texts = [note.text for note in concluded(of_dwi(7.8), of_dwi(2.1)).comparison]
    assert texts == ["The warp was 7.8 mm, now 2.1 mm.", "Read series 4."]
    assert concluded(of_dwi(6), of_dwi(9)).comparison[-1].text == "Read series 3, the best so far."


def test_a_ruined_repeat_never_wins_nor_counts_as_a_gain():
    ruined = of_dwi(1, failing="dwi_noise")
    study = concluded(of_dwi(8), ruined)
    assert codes(study.comparison) == ["repeat_worse", "series_to_read"]
    assert study.comparison[-1].text == "Read series 3, the best so far."
    assert codes(concluded(of_dwi(8), ruined, ruined).advice) == ["refer_to_radiologist"]
    assert "series_to_read" not in codes(concluded(ruined, ruined).comparison)
