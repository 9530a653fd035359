"""The short form of benchmarks/faults.py, on SQLite. Those that need PostgreSQL are in test_deployment.py."""

import pytest

from tests.harness import faults, storage_faults
from tests.harness.exams import new_exam
from tests.harness.service import ROLES, Service


class Impatient(Service):
    """Only preprocess has a short deadline: on a slow machine an honest measurement could miss it."""

    def spawn(self, command, env):
        return super().spawn(command, env | ({"PQC_JOB_DEADLINE_S": "4"} if "preprocess" in command else {}))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with Impatient(folder, roles=ROLES, env=faults.injection(folder), wait_s=2) as running:
        yield running


def test_a_study_that_waits_too_long_cannot_be_assessed_until_the_rest_comes(site, tmp_path):
    site.send((exam := new_exam(tmp_path)).dwi)
    study = site.study(exam.uid)
    assert (study["recommendation"], study["reasons"][0]["code"]) == ("cannot_assess", "no_t2")
    site.send(exam.t2)
    assert site.study(exam.uid)["recommendation"] == "accept"


def test_many_consoles_send_at_once(site):
    faults.crowd(site, consoles=3)


def test_the_gpu_runs_out_of_memory(site):
    faults.full_gpu(site)


def test_a_cuda_error_costs_one_try(site):
    faults.poisoned_gpu(site)


def test_a_job_that_gets_no_core_misses_no_deadline(site):
    faults.starved(site, "preprocess", for_s=5)


@pytest.mark.parametrize("name", ["incoming", "prostate-qc.sqlite"])
def test_nothing_is_acknowledged_while_storage_is_gone(site, name):
    storage_faults.lost_storage(site, name)


@pytest.mark.parametrize(("fault", "role"), [("crash", "inference"), ("hang", "preprocess")])
def test_an_exam_that_breaks_the_worker_fails_alone_and_can_be_retried(site, fault, role):
    faults.poison(site, fault, role)


def test_the_release_changes_with_jobs_pending(site):
    faults.upgrade(site)
