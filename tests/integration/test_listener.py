"""The listener alone, over real sockets: whom and what it refuses, and what it keeps."""

import socket
import struct
import subprocess
from contextlib import contextmanager

import pydicom
import pytest
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pynetdicom import AE
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.sop_class import StorageCommitmentPushModel
from sqlalchemy import func, select, update

from prostate_qc.dicom import limits
from prostate_qc.store import audit, heartbeats, scanners
from prostate_qc.store.tables import Instance, Study
from tests.harness.exams import new_exam
from tests.harness.faults import INJECTED
from tests.harness.service import Service
from tests.harness.system import certificate, eventually, is_listening, require


class Listener(Service):
    def __init__(self, folder, **settings):
        super().__init__(folder, roles=["listener"], **settings)

    def readiness(self):
        return 200 if is_listening(self.dicom_port) and heartbeats.readiness(self.store)["listener"] else 503

    def kept(self, uid):
        with self.store.read() as session:
            return session.scalar(select(func.count(Instance.id)).join(Study).where(Study.study_uid == uid))

    def refusals(self):
        with self.store.read() as session:
            return {refusal.calling_ae: refusal.reason for refusal in scanners.refusals(session)}

    @contextmanager
    def association(self, *sop_classes):
        console = AE("MR1")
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
    senders = "MR1@127.0.0.1,ELSEWHERE@192.0.2.1"
    env = {"PYTHONPATH": str(INJECTED), "INJECTED_OBJECT_LIMIT": str(8 << 20)}
    with Listener(tmp_path_factory.mktemp("listener"), env=env, allowed_senders=senders) as running:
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
        (entry,) = audit.entries(session, study_uid=exam.uid, limit=5)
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


def test_near_a_full_disk_objects_are_refused(tmp_path, exam):
    with Listener(tmp_path, min_free_mb=10**12) as listener:
        assert listener.status(pydicom.dcmread(exam.t2[0])) == 0xA700
        assert listener.refusals() == {"MR1": "The disk is nearly full."}
        assert not heartbeats.readiness(listener.store)["disk"]


def test_with_tls_only_a_trusted_console_may_send(tmp_path, exam):
    ours, console, stranger = (certificate(tmp_path, name) for name in ("ours", "console", "stranger"))
    tls = {"dicom_tls_certificate": ours[0], "dicom_tls_key": ours[1], "dicom_tls_ca": console[0]}
    with Listener(tmp_path, **tls) as listener, socket.create_connection(("127.0.0.1", listener.dicom_port)):
        for options in ([], ["+tla", "+cf", ours[0]], ["+tls", stranger[1], stranger[0], "+cf", ours[0]]):
            assert listener.send(exam.t2[:1], options=options, check=False).returncode != 0
        assert listener.kept(exam.uid) == 0
        listener.send(exam.t2, options=["+tls", console[1], console[0], "+cf", ours[0]])
        assert listener.kept(exam.uid) == len(exam.t2)


def test_a_port_in_use_stops_the_start_and_is_named(listener):
    run = listener.command("serve", "--role", "listener")
    assert run.returncode != 0
    assert f"dicom_port {listener.dicom_port}" in run.stderr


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
