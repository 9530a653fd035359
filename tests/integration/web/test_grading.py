"""Several readers of the same scans: their own grades, the consensus, and spreadsheets in and out."""

from pathlib import Path

import pytest

from prostate_qc.results import Neighbour, PrototypeEvidence, T2Document
from prostate_qc.site.grading.cases import graded_cases
from prostate_qc.spreadsheets.reading import parse_table
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment
from tests.harness.web import add_study, attempt, unique
from tests.integration.web.test_adaptation import add_scans, build, upload


@pytest.fixture
def readers(api):
    """Two readers' clients, by name."""
    return {name: api.client(api.token("reader", name)) for name in (unique("Ames "), unique("Brook "))}


def address(study, task="distortion"):
    return f"/api/v1/assessments/{study.deciding_assessment_id}/labels/{task}"


def grades(client, scanner):
    found = client.get("/api/v1/labels", params={"scanner": scanner}).json()
    return {(each["reader"], each["pi_qual_version"]): each["score"] or each["label"] for each in found}


def sheet(client, text):
    return client.post("/api/v1/labels/import", files={"file": text.encode()}, data={"task": "distortion"})


def test_a_reader_neither_sees_nor_changes_anothers_grade(api, readers):
    (ames, first), (brook, second) = readers.items()
    (study,) = add_scans(api.store, scanner := unique("MR"), [False])
    first.put(address(study), json={"label": "severe"}).raise_for_status()

    assert grades(second, scanner) == {}
    name = study.deciding_assessment_id
    for page in (f"/assessments/{name}", f"/reading/{name}", f"/labels?scanner={scanner}"):
        assert 'aria-pressed="true"' not in second.get(page, follow_redirects=True).raise_for_status().text
    assert (
        'value="severe" aria-pressed="true"' in first.get(f"/assessments/{name}", follow_redirects=True).text
    )
    assert "0 × severe" in second.get("/labels", params={"scanner": scanner}).text
    assert "severe" not in second.post("/api/v1/adaptations", json={"scanner": scanner}).text
    assert ames not in second.get("/api/v1/labels.csv").text

    second.put(address(study), json={"label": "acceptable"}).raise_for_status()
    sheet(second, f"accession_number,label\n{study.accession_number},0").raise_for_status()
    assert grades(api.http, scanner) == {(ames, None): "severe", (brook, None): "acceptable"}
    forged = sheet(second, f"accession_number,label,reader\n{study.accession_number},0,{ames}")
    assert "Only an administrator" in forged.json()["detail"]
    assert second.delete(address(study), params={"reader": ames}).status_code == 403
    second.delete(address(study)).raise_for_status()
    assert grades(api.http, scanner) == {(ames, None): "severe"}


def test_each_pi_qual_version_keeps_its_score(api, readers):
    name, reader = readers.popitem()
    (study,) = add_scans(api.store, scanner := unique("MR"), [False])
    for version, score in [("v1", 5), ("v2", 2)]:
        reader.put(address(study, "pi_qual"), json={"label": score, "pi_qual_version": version})
    assert grades(reader, scanner) == {(name, "v1"): 5, (name, "v2"): 2}
    reader.delete(address(study, "pi_qual"), params={"pi_qual_version": "v2"})
    assert grades(reader, scanner) == {(name, "v1"): 5}


def test_a_scan_enters_a_set_once_with_its_consensus_and_a_tie_waits(api, readers):
    first, second = readers.values()
    studies = add_scans(api.store, scanner := unique("MR"), [False] * 5 + [True] * 5)
    for number, study in enumerate(studies):
        first.put(address(study), json={"label": int(number >= 5)}).raise_for_status()
    with api.store.write() as session:  # a repeated T2 gives the last DWI a second assessment
        old = session.get(Assessment, studies[-1].deciding_assessment_id)
        kept = [
            "study_id",
            "scan_id",
            "state",
            "dwi_series_uid",
            "verdict",
            "embedding",
            "embedder_version",
            "published_at",
        ]
        session.add(Assessment(id=(again := unique("")), **{name: getattr(old, name) for name in kept}))
        old.superseded_at = now()
    second.put(f"/api/v1/assessments/{again}/labels/distortion", json={"label": 0}).raise_for_status()
    assert "4 severe. On 1 more the readers are tied" in build(api, scanner).json()["detail"]

    ruling = {"url": f"/api/v1/assessments/{again}/adjudications/distortion", "json": {"label": "severe"}}
    assert first.put(**ruling).status_code == 403
    assert (
        api.http.put(address(studies[0]).replace("labels", "adjudications"), json={"label": 1}).status_code
        == 422
    )
    api.http.put(**ruling).raise_for_status()
    built = build(api, scanner).json()
    assert (len(built["support"]), built["support"][again]) == (10, "severe")
    assert built["scans"][again]["accession_number"] == studies[-1].accession_number
    assert second.get(f"/api/v1/adaptations/{built['id']}").json()["support"] == {again: "severe"}
    assert studies[0].accession_number in second.get("/prototypes").text


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_export_is_read_back_by_the_import_and_by_the_evaluation(api, suffix):
    agreed, tied = add_scans(api.store, scanner := unique("MR"), [True, False])
    one, other = unique("Dr "), unique("=Dr ")
    rows = [(agreed, one, 1), (agreed, other, 1), (tied, one.upper(), 0), (tied, other, 1)]
    text = "Patient ID;Reader;Label\n" + "".join(
        f"{each.patient_id};{name};{label}\n" for each, name, label in rows
    )
    assert upload(api, text, task="distortion").json()["readers"] == [other, one]

    exported = api.http.get(f"/api/v1/labels.{suffix}", params={"scanner": scanner}).content
    again = api.http.post("/api/v1/labels/import", files={"file": exported}).json()
    assert (again["added"], again["replaced"], again["unchanged"]) == (0, 0, 4)
    (case,), undecided = graded_cases(parse_table(exported, ["label"], Path("grades")))
    assert (case.patient, case.is_severe, undecided) == (agreed.patient_id, True, 1)
    assert case.row.number("segmentation_factor") == pytest.approx(agreed.assessments[0].segmentation_factor)

    changed = upload(api, text.replace(";0\n", ";1\n"), task="distortion").json()
    assert changed["replacements"] == [f"In row 4, {one}'s acceptable became severe."]
    assert "row 3: 'reader' has no value" in upload(api, text.replace(other, ""), task="distortion").text


def test_the_reading_list_starts_with_what_others_have_graded(api, readers):
    first, second = readers.values()
    oldest, _, newest = add_scans(api.store, scanner := unique("MR"), [False] * 3)
    first.put(address(oldest), json={"label": 0})

    def next_of(reader, skip=0):
        return reader.get("/reading", params={"scanner": scanner, "skip": skip}).headers["location"]

    assert oldest.deciding_assessment_id in next_of(second)
    assert newest.deciding_assessment_id in next_of(second, skip=1)
    assert newest.deciding_assessment_id in next_of(first)
    assert next_of(first, skip=2).startswith("/labels")


def test_a_sets_answer_is_in_words(api):
    (near,) = add_scans(api.store, unique("MR"), [False])
    evidence = PrototypeEvidence(
        distances={"v1_4_or_more": 0.04, "v1_under_4": 0.951},
        probability=0.29,
        prototype_set="pi_qual-7-abc",
        nearest=[Neighbour(assessment_id=near.deciding_assessment_id, label="v1_4_or_more", distance=0.1)],
    )
    study = add_study(api.store, attempt("accept", 1, prototypes={"pi_qual": evidence}))
    page = api.http.get(f"/assessments/{study.deciding_assessment_id}", follow_redirects=True).text
    for words in (
        "PI-QUAL v1: 4 or more",
        "prototype set pi_qual-7-abc",
        f"accession {near.accession_number}",
    ):
        assert words in page


def test_shadow_mode_does_not_say_which_of_two_t2s_was_the_better(api, readers):
    api.http.patch(f"/api/v1/scanners/{(scanner := unique('MR'))}", json={"shadow": True})
    t2s = [T2Document(id=unique(""), series_uid=uid, state="assessed") for uid in ("1.2", "1.4")]
    study = add_study(api.store, attempt("accept"), scanner=scanner, t2_checks=t2s)
    shown = readers.popitem()[1].get(f"/api/v1/studies/{study.study_instance_uid}").json()
    assert shown["assessments"][0]["t2_series_uid"] is None
