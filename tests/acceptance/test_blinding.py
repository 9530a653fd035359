"""Two services get the same images in shadow mode, and judge them differently. A reader must not see which.

The routes and their parameters are read from the application, so whatever is added is walked too.
"""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from enum import Enum
from io import BytesIO
from itertools import product
from typing import Literal, get_args, get_origin

import httpx
import numpy as np
import pytest
import torch
from fastapi.routing import iter_route_contexts
from python_calamine import CalamineWorkbook
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from prostate_qc.measure import bundle
from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.site.installed import installed
from prostate_qc.store.tables import Assessment
from prostate_qc.web.app import create_app
from tests.harness.service import Service
from tests.harness.web import add_study, attempt

LENIENT = {"acceptable_mm": 30, "severe_mm": 40}
STRICT = {"acceptable_mm": 0.01, "severe_mm": 0.02, "checks": {"t2_resolution": {"fail": 5.5}}}
STORED = 14
BODIES = {
    "labels/{task}": {"label": "severe"},
    "/action": {"action": "went_on", "reason": "no_time"},
    "/adaptations": {"task": "distortion"},
}
HEADERS = ("content-type", "location", "link", "retry-after")
# What differs between any two runs: clocks, durations, the disk, and how often a study was published.
NOISE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z]*|\b\d\d:\d\d\b|just now|\d+ min ago|revision\W+\d+|\w*\d{6}\.\d+"
    r"|^(pqc_\w*(seconds|bytes|queue|process|heartbeat)\w*).*$",
    re.MULTILINE,
)


def other_models(folder):
    """Copy the bundle, with networks that outline and measure a little differently."""
    shutil.copytree(bundle.DEFAULT_BUNDLE, folder)
    generator = torch.Generator().manual_seed(0)
    for name in (bundle.SEGMENTER, bundle.DISPLACEMENT):
        with safe_open(folder / name, "pt") as file:
            metadata = file.metadata()
        weights = load_file(folder / name)
        for tensor in (each for each in weights.values() if each.ndim > 1 and each.is_floating_point()):
            tensor *= 1 + 0.02 * torch.randn(tensor.shape, generator=generator)
        save_file(weights, folder / name, metadata)
        bundle.write_manifest(folder, name)
    return str(folder)


def exams():
    """List (study UID, images): a repeated DWI, a DWI with a coarse T2, and such a T2 alone."""
    repeated, coarse, alone = (PhantomExam(seed=seed, slices=20) for seed in (1, 2, 3))
    quick = {"b_values": (50, 800)}
    return [
        (repeated.study_uid, repeated.t2(matrix=192) + repeated.dwi(9, **quick)),
        (repeated.study_uid, repeated.dwi(repeat=1, **quick)),
        (coarse.study_uid, coarse.t2(matrix=144) + coarse.dwi(**quick)),
        (alone.study_uid, alone.t2(matrix=144)),
    ]


def store_earlier_exams(store, seed):
    """Write enough exams for a prototype set straight into the store. `seed` chooses all that was found."""
    rng, models = np.random.default_rng(seed), installed(store)
    size = models.criteria.prototype_sets["distortion"].vectors().shape[1]
    for number, warp_mm in enumerate(rng.uniform(0, 10, STORED)):
        scan = attempt("rescan" if warp_mm > 5 else "accept", warp_mm, id=f"stored{number}")
        names = {
            "study_instance_uid": f"2.25.{number}",
            "patient_id": f"P{number}",
            "accession_number": f"A{number}",
        }
        add_study(store, scan, **names)
        with store.write() as session:
            row = session.get(Assessment, scan.id)
            row.embedding, row.embedder_version = rng.normal(size=size).tolist(), models.embedder_version
            row.study.key = scan.id


def is_judged(study):
    t2s = [each["state"] for each in study["t2_checks"]]
    return study["state"] == "assessed" or (study["state"], t2s) == ("waiting_for_dwi", ["assessed"])


def prepare(service, sent, seed):
    """Send the exams, have a reader grade ten and activate a set, and give that reader's client."""
    service.http.patch("/api/v1/scanners/MR1", json={"shadow": True}).raise_for_status()
    store_earlier_exams(service.store, seed)
    token = service.http.post("/api/v1/tokens", json={"name": "reader", "role": "reader"}).json()["token"]
    reader = httpx.Client(
        base_url=service.url, headers={"Authorization": f"Bearer {token}"}, timeout=90, trust_env=False
    )
    for number in range(10):
        reader.put(f"/api/v1/assessments/stored{number}/labels/distortion", json={"label": number % 2})
    built = reader.post("/api/v1/adaptations", json={}).raise_for_status().json()
    reader.post(f"/api/v1/adaptations/{built['id']}/activate").raise_for_status()
    for uid, images in sent:
        service.send(images)
        service.study_when(uid, is_judged, timeout_s=300)
    return reader


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    services = [
        Service(folder / "lenient", quiet_s=1, limits=LENIENT),
        Service(folder / "strict", quiet_s=1, limits=STRICT, bundle=other_models(folder / "bundle")),
    ]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        list(pool.map(stack.enter_context, services))
        readers = list(pool.map(prepare, services, [exams()] * 2, [1, 2]))
        yield services, [stack.enter_context(closing(reader)) for reader in readers]


def choices(annotation):
    """List the values of a parameter's type, where those are few."""
    if annotation is bool:
        return ["true"]
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [each.value for each in annotation]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for part in get_args(annotation) for value in choices(part)]


def query_parameters(dependant):
    yield from dependant.query_params
    for each in dependant.dependencies:
        yield from query_parameters(each)


def requests_to(app, in_paths, in_queries):
    """List (method, address, body) for every route: those that read, those that change, and reading again."""
    reading, changing = [], []
    for route in iter_route_contexts(app.routes):
        if not getattr(route, "dependant", None):
            continue
        names = re.findall(r"{(\w+)", route.path)
        queries = {field.alias: field.field_info.annotation for field in query_parameters(route.dependant)}
        always = {name: in_queries[name][0] for name in queries.keys() & {"wait", "task", "utc_offset_min"}}
        variants = [
            {name: value}
            for name, kind in sorted(queries.items())
            for value in in_queries.get(name, choices(kind))
        ]
        body = next((body for end, body in BODIES.items() if route.path.endswith(end)), {})
        for values in product(*(in_paths.get(name, ["unknown"]) for name in names)):
            path = route.path_format.format(**dict(zip(names, values, strict=True)))
            for method in route.methods:
                if method == "GET":
                    each = [{}] if ".png" in path else [{}, *variants]
                    reading += [(method, httpx.URL(path, params=always | more), None) for more in each]
                else:
                    changing.append((method, httpx.URL(path), body))
    changing.sort(key=lambda request: request[0] == "DELETE")
    return [
        *reading,
        *changing,
        *(request for request in reading if ".png" not in request[1].path and not request[1].query),
    ]


def seen(reader, method, address, body):
    response = reader.request(method, address, json=body)
    kind = response.headers.get("content-type", "")
    if "image" in kind:
        content = response.content
    elif "spreadsheet" in kind:
        book = CalamineWorkbook.from_filelike(BytesIO(response.content))
        sheet = book.get_sheet_by_index(0, load_merged_cells=False)
        content = NOISE.sub("", "\n".join(" | ".join(map(str, row)) for row in sheet.to_python()))
    else:
        content = NOISE.sub("", response.text)
    return response.status_code, [response.headers.get(name) for name in HEADERS], content


def first_difference(one, other):
    if one[:2] != other[:2]:
        return one[:2], other[:2]
    at = next((at for at, pair in enumerate(zip(one[2], other[2], strict=False)) if pair[0] != pair[1]), 0)
    return [each[2][max(at - 80, 0) : at + 60] for each in (one, other)]


def test_no_route_tells_a_reader_which_service_it_is(twins):
    services, readers = twins
    lenient, strict = (service.http.get("/api/v1/studies").json() for service in services)
    for one, other in zip(lenient[1:3], strict[1:3], strict=True):
        assert one["recommendation"] != other["recommendation"] == "rescan"
    assert lenient[0]["t2_checks"][0]["recommendation"] != strict[0]["t2_checks"][0]["recommendation"]

    studies = lenient[:3]
    ids = [scan["id"] for study in studies for scan in study["assessments"] or study["t2_checks"]]
    pages = [readers[0].get(f"/assessments/{name}").headers["location"] for name in ids]
    in_paths = {
        "study_instance_uid": [study["study_instance_uid"] for study in studies],
        "assessment_id": ids,
        "key": sorted({httpx.URL(page).path.rpartition("/")[2] for page in pages}),
        "name": ["MR1"],
        "task": ["distortion"],
        "layer": ["t2", "warp", "unwarped"],
        "adaptation_id": [1],
    }
    in_queries = {
        "wait": [0],
        "utc_offset_min": [0],
        "task": ["distortion"],
        "scanner": ["MR1"],
        "search": ["phantom"],
        "limit": [2],
        "assessment": ids[-2:],
        "fault": ["warp", "t2_resolution"],
        "pi_qual": [1],
        "sort": ["warp", "scanned"],
    }
    walk = requests_to(create_app(services[0].store), in_paths, in_queries)
    assert {"/metrics", "/board", "/trends", "/api/v1/labels/suggestions"} < {url.path for _, url, _ in walk}

    for address in ("/metrics", "/api/v1/labels/suggestions?task=distortion", "/api/v1/adaptations/1"):
        one, other = (seen(service.http, "GET", address, None) for service in services)
        assert one != other, f"even an administrator learns nothing from {address}"

    leaks, answered = {}, 0
    with ThreadPoolExecutor() as pool:
        for request in walk:
            one, other = pool.map(lambda reader, request=request: seen(reader, *request), readers)
            answered += one[0] < 400
            if one != other or one[0] >= 500:
                leaks[f"{request[0]} {request[1]}"] = first_difference(one, other)
    assert not leaks, "\n".join(f"{request}: {difference}" for request, difference in leaks.items())
    assert answered > len(walk) / 2
