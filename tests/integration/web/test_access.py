import re
import stat
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from typer.testing import CliRunner

from prostate_qc.cli.main import app as cli
from prostate_qc.settings import Settings
from prostate_qc.store.access import tokens
from prostate_qc.store.access.tokens import BrowserSession, Token
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from tests.harness.service import Service
from tests.harness.web import unique

FROM_PAGE = {"X-Requested-With": "prostate-qc"}
PAGES = ["/", "/studies", "/trends", "/labels", "/prototypes", "/administration", "/audit", "/docs"]


def signed_in(api, token, **choices):
    browser = api.client()
    browser.post("/session", json={"token": token, **choices}, headers=FROM_PAGE).raise_for_status()
    return browser


def test_all_but_the_probes_need_a_token(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    assert {"/healthz", "/readyz", "/metrics", "/api/v1/assessments/{assessment_id}/overlay.png"} <= set(
        paths
    )
    paths |= {page: ["get"] for page in [*PAGES, "/board", "/studies/x", "/assessments/x"]}
    for client in (api.client(), api.client("not-a-token")):
        for path, methods in paths.items():
            for method in methods:
                status = client.request(method, re.sub("{.*?}", "1", path)).status_code
                assert (status == 401) == (path not in ("/healthz", "/readyz")), (method, path)


def test_readiness_names_what_is_missing(api):
    answer = api.client().get("/readyz")
    assert answer.status_code == 503
    assert [part for part, ready in answer.json()["parts"].items() if ready] == ["disk"]


@pytest.mark.parametrize(("role", "allowed"), [("technologist", 3), ("reader", 5), ("administrator", 7)])
def test_each_role_opens_its_own_pages(api, role, allowed):
    browser = signed_in(api, api.token(role))
    statuses = [browser.get(page).status_code for page in PAGES[:7]]
    assert statuses == [200] * allowed + [403] * (7 - allowed)


def test_only_an_administrator_administers(api):
    reader = api.client(api.token("reader"))
    for request in [
        "GET tokens",
        "POST tokens",
        "DELETE tokens/x",
        "GET audit",
        "POST erasures",
        "POST erasures/preview",
        "POST senders",
        "DELETE refusals",
        "PATCH scanners/x",
    ]:
        method, path = request.split()
        assert reader.request(method, f"/api/v1/{path}").status_code == 403


def test_revoking_ends_a_token_and_its_sessions(api):
    secret = api.token("reader", name := unique("reader"))
    clients = [api.client(secret), signed_in(api, secret, wall_display=True)]
    assert [client.get("/api/v1/scanners").status_code for client in clients] == [200, 200]
    assert api.http.delete(f"/api/v1/tokens/{name}").json()["revoked_at"]
    assert [client.get("/api/v1/scanners").status_code for client in clients] == [401, 401]
    assert api.http.post("/api/v1/tokens", json={"name": name, "role": "reader"}).status_code == 422
    assert api.http.delete("/api/v1/tokens/PQC_API_TOKEN").status_code == 409


def test_no_secret_is_stored(api):
    secret = api.token("reader")
    cookie = signed_in(api, secret).cookies["pqc_session"]
    with api.store.read() as session:
        stored = str([session.execute(select(table.__table__)).all() for table in (Token, BrowserSession)])
    assert not any(text in stored for text in (secret, cookie, Service.token))


def test_a_wall_display_stays_signed_in_with_few_rights(api):
    credentials = {"token": Service.token, "wall_display": True}
    wall = api.client()
    cookie = wall.post("/session", json=credentials, headers=FROM_PAGE).headers["set-cookie"]
    assert all(word in cookie for word in ("HttpOnly", "SameSite=lax", f"Max-Age={400 * 86400}"))
    assert [wall.get(page).status_code for page in ("/", "/administration")] == [200, 403]


def test_a_session_ends_by_signing_out_or_by_age(api):
    leaving, staying = signed_in(api, Service.token), signed_in(api, Service.token)
    cookies = dict(leaving.cookies)
    leaving.delete("/session", headers=FROM_PAGE).raise_for_status()
    leaving.cookies = cookies
    assert (leaving.get("/").status_code, staying.get("/").status_code) == (401, 200)
    with api.store.write() as session:
        session.execute(update(BrowserSession).values(expires_at=now() - timedelta(seconds=1)))
    assert staying.get("/").status_code == 401


def test_a_cookie_changes_nothing_unless_our_own_page_asks(api):
    browser, path = signed_in(api, Service.token), f"/api/v1/scanners/{unique('MR')}"
    for headers, status in [
        ({}, 403),
        (FROM_PAGE | {"Sec-Fetch-Site": "same-site"}, 403),
        (FROM_PAGE, 200),
    ]:
        assert browser.patch(path, json={"shadow": True}, headers=headers).status_code == status
    assert api.client().post("/session", json={"token": Service.token}).status_code == 403


@pytest.mark.parametrize(("asked", "granted"), [("/trends", "/trends"), ("//a.invalid", "/"), ("/\\a", "/")])
def test_signing_in_leads_to_our_own_pages_only(api, asked, granted):
    assert f'data-next="{granted}"' in api.client().get("/sign-in", params={"next": asked}).text


def test_answers_are_neither_kept_nor_framed(api):
    for path in ("/sign-in", "/api/v1/studies", "/nowhere"):
        headers = api.http.get(path).headers
        assert headers["cache-control"] == "no-store"
        assert "frame-ancestors 'none'" in headers["content-security-policy"]


def test_an_oversized_body_is_refused(api):
    assert api.http.post("/api/v1/tokens", json={"name": "x" * 2**21, "role": "reader"}).status_code == 413


def test_a_mistyped_parameter_is_refused_on_every_route(api):
    for path, methods in api.http.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/api/") else ():
            answer = api.http.request(method, re.sub("{.*?}", "1", path), params={"patientid": "P1"})
            assert (answer.status_code, "'patientid'" in answer.text) == (422, True), (method, path)
    twice = api.http.get("/api/v1/studies?patient_id=P1&patient_id=")
    assert (twice.status_code, "only once" in twice.text) == (422, True)


def test_an_ended_session_is_told_to_sign_in_and_a_program_to_send_its_token(api):
    browser = api.client()
    assert "Bearer" in browser.get("/api/v1/studies").text
    for headers in (FROM_PAGE, {"Cookie": "pqc_session=ended"}, {"Sec-Fetch-Site": "same-origin"}):
        answer = browser.get("/api/v1/studies", headers=headers)
        assert (answer.status_code, answer.json()["detail"]) == (
            401,
            "Your session has ended. Sign in again.",
        )
    page = browser.get("/audit?patient=x", headers={"Accept": "text/html"})
    assert page.headers["location"] == "/sign-in?next=%2Faudit%3Fpatient%3Dx"


def test_the_openapi_document_names_each_routes_role(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    assert paths["/api/v1/erasures"]["post"]["description"].endswith("**Role:** administrator")
    assert paths["/api/v1/studies"]["get"]["description"].endswith("**Role:** technologist")


def test_a_token_with_an_odd_name_is_refused_or_can_be_revoked(api):
    assert api.http.post("/api/v1/tokens", json={"name": "..", "role": "reader"}).status_code == 422
    with api.store.write() as session:  # as release 0.1.0 allowed
        session.add(Token(name=".", role="reader", digest="none"))
    api.token("reader", odd := unique("?#%2F &\\ü"))
    for name in (".", odd):
        assert api.http.delete("/api/v1/tokens", params={"name": name}).json()["revoked_at"]


def test_the_first_token_is_generated_once_and_a_replaced_one_stops_working(store):
    tokens.ensure_first_token(store)
    unset = Store(Settings(data_dir=store.settings.data_dir))
    assert [tokens.ensure_first_token(unset), tokens.ensure_first_token(unset)] == [True, False]
    file = unset.settings.token_file
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with store.read() as session:
        assert tokens.bearer_of(session, file.read_text().strip()).role == "administrator"
        assert tokens.bearer_of(session, Service.token) is None


def test_tokens_are_managed_from_the_command_line(store):
    def run(*arguments):
        return CliRunner().invoke(cli, ["tokens", *arguments, "--data-dir", str(store.settings.data_dir)])

    secret = run("create", "reading room", "--role", "reader").stdout.strip()
    with store.read() as session:
        assert tokens.bearer_of(session, secret) == tokens.Caller("reading room", "reader")
    assert run("revoke", "reading room").exit_code == 0
    assert re.fullmatch(r"reading room\treader\t.*\trevoked .*\n", run("list").stdout)
    assert "no token called" in str(run("revoke", "nobody").exception)
