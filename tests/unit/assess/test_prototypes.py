import numpy as np
import pytest
from sklearn import metrics

from prostate_qc.assess.prototypes import PrototypeSet, Support, varied
from prostate_qc.errors import ProstateQCError
from prostate_qc.site.adaptation.review import review_prototypes
from prostate_qc.site.scores import Scores
from prostate_qc.site.tasks import BUILT_IN, choose


def prototype_set(good, poor, prefix=""):
    support = [
        Support(assessment_id=f"{prefix}{label}{index}", label=label, embedding=list(embedding))
        for label, embeddings in (("good", good), ("poor", poor))
        for index, embedding in enumerate(embeddings)
    ]
    return PrototypeSet(task="own", classes=("good", "poor"), version="1", model_version="m", support=support)


def test_evidence_is_cosine_to_the_mean_of_unit_embeddings():
    evidence = prototype_set([[100, 0], [0, 1]], [[-1, 0], [-2, 0]]).evidence([0, 3])
    assert evidence.distances == pytest.approx({"good": 1 - 0.5**0.5, "poor": 1})
    assert evidence.probability == pytest.approx(1 / (1 + np.exp(0.5**0.5)))
    assert (evidence.nearest[0].assessment_id, evidence.nearest[0].distance) == ("good1", 0)


def test_leave_one_out_does_not_let_a_patient_vouch_for_himself():
    twins = np.repeat(np.eye(10) + 0.01 * np.random.default_rng(0).normal(size=(10, 10)), 2, axis=0)
    candidate = prototype_set(twins[:10], twins[10:])
    ids = [scan.assessment_id for scan in candidate.support]
    strangers = review_prototypes(candidate, candidate, {name: name for name in ids})
    paired = review_prototypes(
        candidate, candidate, {name: str(index // 2) for index, name in enumerate(ids)}
    )
    assert strangers.candidate.accuracy == 1
    assert paired.candidate.accuracy < 0.8
    assert paired.present == paired.candidate
    assert len(paired.missed) == round(20 * (1 - paired.candidate.accuracy))


def test_one_patient_in_a_class_falls_back_to_leaving_scans_out():
    candidate = prototype_set([[1, 0.1]] * 5, [[0.1, 1]] * 5)
    review = review_prototypes(candidate, None, {scan.assessment_id: "P" for scan in candidate.support})
    assert (review.method, review.candidate.auc, review.present) == ("leave_one_scan_out", 1, None)


def test_suggestions_reach_every_cluster_but_the_labelled_one():
    candidates = np.repeat(np.eye(4), 5, axis=0) + 0.01 * np.random.default_rng(0).normal(size=(20, 4))
    assert sorted(index // 5 for index in varied(candidates, np.eye(4)[:1], 3)) == [1, 2, 3]
    assert sorted(varied(np.ones((3, 2)), np.empty((0, 2)), 9)) == [0, 1, 2]


def test_scores_agree_with_scikit_learn_also_on_ties():
    rng = np.random.default_rng(0)
    worse = rng.random(80) < 0.3
    probability = (rng.random(80) + 0.3 * worse).round(1)
    scores = Scores.of(worse, probability)
    assert scores.auc == pytest.approx(metrics.roc_auc_score(worse, probability))
    for name in ("accuracy", "balanced_accuracy", "recall", "precision", "f1"):
        assert getattr(scores, name) == pytest.approx(
            getattr(metrics, f"{name}_score")(worse, probability > 0.5)
        )


@pytest.mark.parametrize(
    ("task", "version", "answer", "label"),
    [
        ("PI-QUAL", "1", "4", "v1_4_or_more"),
        ("pi_qual", "PI-QUAL v1", "3,0", "v1_under_4"),
        ("pi_qual", "V2", "3", "v2_2_or_more"),
        ("pi_qual", "v2", "1", "v2_under_2"),
        ("Distortion", None, " Severe", "severe"),
        ("distortion", None, "0", "acceptable"),
    ],
)
def test_answers_as_readers_write_them(task, version, answer, label):
    assert choose(BUILT_IN, task, version).class_of(answer) == label


@pytest.mark.parametrize(
    ("version", "answer", "message"),
    [
        (None, "4", "Name the PI-QUAL version"),
        ("v2", "4", "no label for PI-QUAL v2"),
        ("v1", "3.5", "no label"),
    ],
)
def test_a_score_without_its_scale_is_refused(version, answer, message):
    with pytest.raises(ProstateQCError, match=message):
        choose(BUILT_IN, "pi_qual", version).class_of(answer)
