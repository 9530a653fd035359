"""docker-compose.yml without Docker: its commands and settings, from the built wheel, on PostgreSQL."""

import json
import ssl
import subprocess
import sys
import sysconfig

import httpx
import pytest

from prostate_qc.store.tables import Study
from tests.harness import faults
from tests.harness.compose import ROOT, Composed, compose
from tests.harness.exams import new_exam
from tests.harness.postgres import Postgres
from tests.harness.service import ROLES, Service
from tests.harness.system import certificate, eventually, is_listening, require


def install(source, folder):
    """Into an environment of its own, which borrows this one's dependencies but cannot see the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--ignore-installed", source], cwd=folder, check=True)
    where = [folder / "bin" / "python", "-c", "import prostate_qc; print(prostate_qc.__file__)"]
    assert subprocess.check_output(where, cwd=folder, text=True).startswith(str(packages))
    return str(folder / "bin" / "prostate-qc")


@pytest.fixture(scope="module")
def database():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module")
def site(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = Composed(folder, install(next(folder.glob("*.whl")), folder / "venv"), database.new_database())
    assert site.run("migrate", site.services["migrate"]["command"]) == 0
    with site:
        yield site


def test_there_is_no_default_password():
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        compose(env={})
    assert "POSTGRES_PASSWORD" in refusal.value.stderr


def test_by_default_nothing_is_published_beyond_the_host():
    services = compose()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    for role in ROLES:
        assert services[role]["restart"] == "unless-stopped"
        assert services[role]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
    assert not {"ports", "container_name"} & services["inference"].keys()  # either would stop --scale


def test_the_gpu_goes_to_inference_alone():
    services = compose(".gpu")
    assert [name for name, service in services.items() if "gpu" in str(service.get("deploy"))] == [
        "inference"
    ]


def test_the_example_names_the_compose_files_for_every_command(tmp_path):
    example = (ROOT / "docker" / "env.example").read_text().replace("PASSWORD=", "PASSWORD=chosen")
    (tmp_path / "env").write_text(example.replace("# COMPOSE_FILE=", "COMPOSE_FILE="))
    command = [require("docker-compose"), f"--env-file={tmp_path / 'env'}", "config", "--format=json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env={}))["services"]
    assert ("gpu" in str(services["inference"]), services["api"]["ports"][0]["published"]) == (True, "443")


def test_the_roles_do_the_main_job(site, tmp_path):
    exams = {"accept": new_exam(tmp_path), "rescan": new_exam(tmp_path, warp_mm=9)}
    for recommendation, exam in exams.items():
        site.send(exam.images)
        study = site.study(exam.uid)
        assert study["recommendation"] == recommendation
        assert site.metric(f'pqc_verdicts_total{{recommendation="{recommendation}",scanner="MR1"}}') == 1
    assert site.http.get(f"/api/v1/assessments/{study['deciding_assessment_id']}/overlay.png").is_success
    assert site.http.get("/", follow_redirects=True).is_success
    assert site.metric("pqc_time_to_verdict_seconds_count") == 2
    assert site.send(exam.t2, "STRANGER", check=False).returncode != 0
    assert site.metric('pqc_refusals_total{reason="not_listed"}') == 1
    site.http.post("/api/v1/senders", json={"calling_ae": "STRANGER", "host": "127.0.0.1"}).raise_for_status()
    site.send(exam.t2, "STRANGER")
    assert site.http.get("/api/v1/refusals").json() == []
    assert site.is_healthy("inference")
    lines = [line for line in site.log.read_text().splitlines() if "up to date" not in line]
    assert {json.loads(line)["role"] for line in lines} == set(ROLES)


def test_a_live_backup_restores_onto_sqlite(site, tmp_path):
    site.send((exam := new_exam(tmp_path)).images)
    document = site.study(exam.uid)
    assert site.run("api", ["backup", str(tmp_path / "backup")]) == 0
    restored = Service(tmp_path / "restored")
    assert restored.command("restore", str(tmp_path / "backup")).returncode == 0
    with restored.store.read() as session:
        assert json.loads(session.query(Study).filter_by(study_uid=exam.uid).one().json()) == document
    assert {path.name for path in restored.store.files.root.rglob("*")} == {
        path.name for path in site.store.files.root.rglob("*")
    }


def test_postgresql_crashes_in_mid_job(site, database):
    faults.database_restart(site, database, down_s=1)


def test_a_replica_dies_and_never_returns(site):
    faults.lost_replica(site)


def test_roles_are_killed_under_load(site):
    faults.kills(site, count=3)


def test_readiness_and_the_health_check_notice_a_missing_role(site):
    site.processes["listener"].terminate()
    site.processes.pop("listener").wait()
    assert (site.readiness(), site.is_healthy("listener")) == (503, False)
    site.launch("listener")


def test_the_tls_file_serves_https_only(site):
    api = compose(".tls")["api"]
    assert [(port["host_ip"], port["published"]) for port in api["ports"]] == [("0.0.0.0", "443")]
    trusted = ssl.create_default_context(cafile=certificate(site.folder / "site", "server")[0])
    site.kill("api")
    site.services["api"] = api
    site.launch("api")
    eventually(lambda: is_listening(site.settings["http_port"]))
    assert httpx.get(
        site.url.replace("http", "https") + "/healthz", verify=trusted, trust_env=False, timeout=60
    ).is_success
    assert site.readiness() is None


def test_installed_from_a_git_url_it_assesses_an_exam(tmp_path):
    require("git")
    elsewhere = Service(tmp_path, program=install(f"git+{ROOT.as_uri()}", tmp_path / "venv"))
    run = elsewhere.command("assess", str(new_exam(tmp_path).folder), "--json")
    assert [study["recommendation"] for study in json.loads(run.stdout)] == ["accept"]
