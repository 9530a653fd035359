"""The listener alone, over real sockets: whom and what it refuses, and what it keeps."""

import os
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pydicom
import pytest
from pydicom.uid import (
    ExplicitVRLittleEndian,
    JPEGBaseline8Bit,
    MRImageStorage,
    SecondaryCaptureImageStorage,
    generate_uid,
)
from pynetdicom import AE
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode
from pynetdicom.sop_class import StorageCommitmentPushModel
from sqlalchemy import func, select, update

from prostate_qc.dicom import limits
from prostate_qc.pipeline.listener import places
from prostate_qc.pipeline.listener.connection import REQUEST_TIMEOUT_S
from prostate_qc.pipeline.listener.transfers import note_interrupted
from prostate_qc.store.access import audit, senders
from prostate_qc.store.tables import Instance, Study
from prostate_qc.store.upkeep.readiness import readiness
from tests.harness import series as make
from tests.harness.exams import new_exam
from tests.harness.faults import INJECTED
from tests.harness.service import Service
from tests.harness.system import certificate, eventually, is_listening, require


class Listener(Service):
    def __init__(self, folder, **settings):
        super().__init__(folder, roles=["listener"], **settings)

    def readiness(self):
        return 200 if is_listening(self.dicom_port) and readiness(self.store)["listener"] else 503

    def kept(self, uid):
        with self.store.read() as session:
            return session.scalar(select(func.count(Instance.id)).join(Study).where(Study.study_uid == uid))

    def refusals(self):
        with self.store.read() as session:
            return {refusal.calling_ae: refusal.reason for refusal in senders.refusals(session)}

    def row(self, uid):
        with self.store.read() as session:
            return session.scalars(select(Study).filter_by(study_uid=uid)).one()

    @contextmanager
    def association(self, *sop_classes, title="MR1"):
        console = AE(title)
        for sop_class in sop_classes or [MRImageStorage]:
            console.add_requested_context(sop_class, ExplicitVRLittleEndian)
        association = console.associate("127.0.0.1", self.dicom_port, ae_title="PROSTATE_QC")
        yield association
        association.release()

    def status(self, image):
        with self.association(image.SOPClassUID) as association:
            return association.send_c_store(image).Status


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    listed = "MR1@127.0.0.1,HOG@127.0.0.1,ROUTER@127.0.0.1,ELSEWHERE@192.0.2.1"
    path = os.pathsep.join([str(INJECTED), *filter(None, [os.environ.get("PYTHONPATH")])])
    env = {"PYTHONPATH": path, "INJECTED_OBJECT_LIMIT": str(64 << 20)}
    with Listener(tmp_path_factory.mktemp("listener"), env=env, allowed_senders=listed) as running:
        yield running


@pytest.fixture
def exam(tmp_path):
    return new_exam(tmp_path)


def test_only_a_listed_title_from_its_own_host_is_answered(listener):
    def echo(title):
        command = [require("echoscu"), "-aet", title, "127.0.0.1", str(listener.dicom_port)]
        return subprocess.run(command, capture_output=True).returncode

    assert [echo("MR1"), echo("STRANGER"), echo("ELSEWHERE")] == [0, 1, 1]
    assert {"STRANGER", "ELSEWHERE"} <= listener.refusals().keys()


def test_who_sent_is_recorded_and_files_are_private(listener, exam):
    listener.send(exam.t2)
    with listener.store.read() as session:
        (entry,) = session.scalars(audit.matching(audit.Question(study_uid=exam.uid)))
    assert (entry.actor, entry.action) == ("MR1@127.0.0.1", "sent")
    paths = [listener.data_dir, *listener.data_dir.rglob("*")]
    assert len(paths) > len(exam.t2)
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert exam.patient_id not in listener.log.read_text()


def test_storage_commitment_is_never_granted_but_private_objects_are_taken(listener, exam):
    with listener.association(MRImageStorage, StorageCommitmentPushModel) as association:
        assert [context.abstract_syntax for context in association.accepted_contexts] == [MRImageStorage]
    report = pydicom.dcmread(exam.t2[0])
    report.SOPClassUID = "1.3.12.2.1107.5.9.1"
    assert listener.status(report) == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("attribute", "value", "status"),
    [
        ("Rows", limits.MAX_MATRIX + 1, 0xA700),
        ("NumberOfFrames", limits.MAX_FRAMES + 1, 0xA700),
        ("SeriesInstanceUID", "../../outside", 0xC000),
    ],
)
def test_a_refused_object_leaves_nothing_and_harms_no_other(listener, exam, attribute, value, status):
    bad, good = map(pydicom.dcmread, exam.t2[:2])
    setattr(bad, attribute, value)
    with listener.association() as association:
        refusal = association.send_c_store(bad)
        assert (refusal.Status, bool(refusal.ErrorComment)) == (status, True)
        assert association.send_c_store(good).Status == 0
    assert listener.kept(exam.uid) == 1
    assert list(listener.store.files.incoming.iterdir()) == []


def test_a_study_at_its_limit_takes_resends_only(listener, exam):
    first, second = map(pydicom.dcmread, exam.t2[:2])
    assert listener.status(first) == 0
    with listener.store.write() as session:
        session.execute(
            update(Study).filter_by(study_uid=exam.uid).values(received=limits.MAX_IMAGES_PER_STUDY)
        )
    assert (listener.status(second), listener.status(first)) == (0xA700, 0)


def test_an_object_over_the_size_limit_is_refused_and_dropped_as_it_comes(listener, exam):
    (process,) = listener.family()
    before = process.memory_info().rss
    with listener.association() as association:
        association._reactor_checkpoint.clear()  # so that the response is left for us
        eventually(lambda: association._is_paused)
        _send_command(association, generate_uid())
        connection, fragment = association.dul.socket.socket, bytes(1 << 19)
        for _ in range(200):
            connection.sendall(_data_pdu(fragment, is_last=False))
        held_mb = (process.memory_info().rss - before) / 2**20
        connection.sendall(_data_pdu(b"\0\0", is_last=True))
        assert association.dimse.get_msg(block=True)[1].Status == 0xA700
        association._reactor_checkpoint.set()
        assert association.send_c_store(pydicom.dcmread(exam.t2[0])).Status == 0
    assert held_mb < 40


def test_aborts_in_mid_image_keep_nothing_and_free_their_places(listener, exam):
    threads = listener.family()[0].num_threads()
    half = exam.t2[0].read_bytes()[400:60_000]
    for cut in (None, 3, 1000) * 3:
        with listener.association() as association:
            _send_command(association, generate_uid())
            association.dul.socket.socket.sendall(_data_pdu(half, is_last=False)[:cut])
            if cut is not None:  # the cable is pulled inside a PDU
                association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
            association.abort()
    assert listener.kept(exam.uid) == 0
    eventually(lambda: listener.family()[0].num_threads() <= threads)
    listener.send(exam.t2)
    assert listener.kept(exam.uid) == len(exam.t2)


def test_a_sender_falls_back_from_a_syntax_that_is_not_read(listener, exam):
    listener.send(exam.t2, options=["-xd"])
    with listener.store.read() as session:
        headers = session.scalars(select(Instance.header).filter_by(study_id=listener.row(exam.uid).id)).all()
    assert len(headers) == len(exam.t2) and all('"damage":null' in header for header in headers)

    console = AE("MR1")
    for sop_class in (MRImageStorage, SecondaryCaptureImageStorage):
        console.add_requested_context(sop_class, JPEGBaseline8Bit)
    association = console.associate("127.0.0.1", listener.dicom_port)
    (refused,) = association.rejected_contexts
    association.release()
    assert (refused.abstract_syntax, refused.result) == (MRImageStorage, 4)
    assert "transfer syntaxes" in listener.refusals()["MR1"]


def test_a_series_is_cut_short_from_an_abort_until_it_is_sent_to_its_end(listener, exam):
    t2, dwi = (list(map(pydicom.dcmread, paths[:5])) for paths in (exam.t2, exam.dwi))
    with listener.association() as association:
        for image in t2 + dwi[:3]:
            association.send_c_store(image)
        association.abort()
    assert eventually(lambda: listener.row(exam.uid).cut_short) == [dwi[0].SeriesInstanceUID]
    assert listener.status(dwi[0]) == 0 and listener.row(exam.uid).cut_short
    listener.send(dwi[:3])
    eventually(lambda: not listener.row(exam.uid).cut_short)


def test_an_image_that_stalls_cuts_its_own_series_short_and_not_the_one_before(listener, exam):
    t2, dwi = pydicom.dcmread(exam.t2[0]), pydicom.dcmread(exam.dwi[0])
    with listener.association() as association:
        association.send_c_store(t2)
        _send_command(association, dwi.SOPInstanceUID)
        association.dul.socket.socket.sendall(_data_pdu(encode(dwi, False, True), is_last=True)[:-99])
        assert eventually(lambda: listener.row(exam.uid).cut_short) == [dwi.SeriesInstanceUID]
        association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
        association.abort()
    assert listener.status(dwi) == 0 and not listener.row(exam.uid).cut_short


def test_refused_images_are_owed_across_associations_of_one_image_each(listener, exam):
    images = list(map(pydicom.dcmread, exam.t2[:4]))
    too_wide = make.edited(list(map(pydicom.dcmread, exam.t2[:2])), Rows=limits.MAX_MATRIX + 1)
    assert list(map(listener.status, too_wide + images[2:])) == [0xA700, 0xA700, 0, 0]
    for image, cut_short in [(images[0], [images[0].SeriesInstanceUID]), (images[1], [])]:
        assert listener.status(image) == 0 and listener.row(exam.uid).cut_short == cut_short


def test_stalled_transfers_hold_little_memory_and_a_large_object_comes_whole(listener, exam):
    (process,) = listener.family()
    before = process.memory_info().rss
    with ExitStack() as stack:
        for _ in range(6):
            association = stack.enter_context(listener.association(title="HOG"))
            stack.callback(association.abort)
            _send_command(association, generate_uid())
            for _ in range(60):
                association.dul.socket.socket.sendall(_data_pdu(bytes(1 << 19), is_last=False))
        assert (process.memory_info().rss - before) / 2**20 < 60
        large = pydicom.dcmread(exam.t2[0])
        large.set_pixel_data(np.arange(2048**2, dtype="<u2").reshape(2048, -1), "MONOCHROME2", 16)
        assert listener.status(large) == 0
    (path,) = listener.store.files.folder(listener.row(exam.uid).key).glob("*.dcm")
    assert pydicom.dcmread(path).PixelData == large.PixelData


def test_no_peer_shuts_out_the_rest_and_all_is_freed_when_it_leaves(listener, exam):
    (process,) = listener.family()
    threads = process.num_threads()
    request = _association_request("HOG")
    with ExitStack() as stack:

        def connect(first_bytes):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", listener.dicom_port)))
            connection.sendall(first_bytes)
            return connection

        answers = [connect(request).recv(4096) for _ in range(places.MAX_ASSOCIATIONS)]
        assert {answer[:1] for answer in answers[: places.MAX_PER_PEER]} == {b"\2"}
        assert {answer[7:] for answer in answers if answer[:1] == b"\3"} == {b"\2\3\2"}
        for first_bytes in [b"", request[:20]] * places.MAX_UNANNOUNCED:
            connect(first_bytes)
        listener.send(exam.t2[:2])
        eventually(lambda: listener.send(exam.t2[:2], "HOG", check=False).returncode == 0)
    eventually(lambda: process.num_threads() <= threads + 8, timeout_s=REQUEST_TIMEOUT_S - 2)  # 8 may read


def test_a_routers_images_are_sorted_by_scanner(listener, tmp_path):
    found = []
    for model in ("Skyra", "TrioTim", "Skyra"):
        exam = new_exam(tmp_path)
        images = make.edited([pydicom.dcmread(exam.t2[0])], ManufacturerModelName=model, StationName=None)
        listener.send(images, "ROUTER")
        found.append(listener.row(exam.uid).scanner)
    assert found == ["ROUTER", "TrioTim (by model)", "ROUTER"]


def test_a_series_that_was_arriving_when_the_listener_died_is_cut_short(listener, exam):
    listener.send(exam.t2[:2])
    eventually(lambda: not listener.row(exam.uid).arriving)
    with listener.store.write() as session:
        session.execute(update(Study).filter_by(study_uid=exam.uid).values(arriving=True))
    note_interrupted(listener.store)
    assert listener.row(exam.uid).cut_short == [pydicom.dcmread(exam.t2[0]).SeriesInstanceUID]


def test_near_a_full_disk_objects_are_refused(tmp_path, exam):
    with Listener(tmp_path, min_free_mb=10**12) as listener:
        assert listener.status(pydicom.dcmread(exam.t2[0])) == 0xA700
        assert listener.refusals() == {"MR1": "The disk is nearly full."}
        assert not readiness(listener.store)["disk"]


def test_with_tls_only_a_trusted_console_may_send(tmp_path, exam):
    ours, console, stranger = (certificate(tmp_path, name) for name in ("ours", "console", "stranger"))
    tls = {"dicom_tls_certificate": ours[0], "dicom_tls_key": ours[1], "dicom_tls_ca": console[0]}
    with Listener(tmp_path, **tls) as listener, socket.create_connection(("127.0.0.1", listener.dicom_port)):
        for options in ([], ["+tla", "+cf", ours[0]], ["+tls", stranger[1], stranger[0], "+cf", ours[0]]):
            assert listener.send(exam.t2[:1], options=options, check=False).returncode != 0
        assert listener.kept(exam.uid) == 0
        eventually(lambda: "certificate is not accepted" in listener.refusals()[""])
        listener.send(exam.t2, options=["+tls", console[1], console[0], "+cf", ours[0]])
        assert listener.kept(exam.uid) == len(exam.t2)


def test_a_port_in_use_stops_the_start_and_is_named(listener):
    run = listener.command("serve", "--role", "listener")
    assert run.returncode != 0
    assert f"dicom_port {listener.dicom_port}" in run.stderr


def _association_request(calling_ae):
    """An A-ASSOCIATE-RQ for C-ECHO, so that a test can hold many associations without a thread for each."""

    def item(kind, value):
        return struct.pack(">BxH", kind, len(value)) + value

    context = b"\1\0\0\0" + item(0x30, b"1.2.840.10008.1.1") + item(0x40, b"1.2.840.10008.1.2")
    user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"1.2.3")
    body = struct.pack(">H2x16s16s32x", 1, b"PROSTATE_QC".ljust(16), calling_ae.encode().ljust(16))
    body += item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, context) + item(0x50, user)
    return struct.pack(">BxI", 1, len(body)) + body


def _send_command(association, sop_instance_uid):
    """A C-STORE request that announces a data set, without it."""
    request = C_STORE()
    request.MessageID, request.Priority = 1, 0
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = MRImageStorage, sop_instance_uid
    message = C_STORE_RQ()
    message.primitive_to_message(request)
    message.command_set.CommandDataSetType = 0x0001
    value = next(message.encode_msg(1, 0)).presentation_data_value_list[0][1]
    association.dul.socket.socket.sendall(struct.pack(">BxIIB", 4, len(value) + 5, len(value) + 1, 1) + value)


def _data_pdu(fragment, *, is_last):
    return struct.pack(">BxIIBB", 4, len(fragment) + 6, len(fragment) + 2, 1, 2 * is_last) + fragment
