"""The names of pynetdicom's that the listener replaces or reads, and that it does not promise to keep."""

import inspect
from functools import reduce

import pytest
from pynetdicom import AE, _config
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.transport import AssociationSocket, RequestHandler


@pytest.fixture
def association():
    return Association(AE(), "acceptor")


@pytest.mark.parametrize(
    "name",
    [
        *("_accepted_cx", "_rejected_cx", "dimse.message", "dimse.msg_queue", "dul._run_loop_delay"),
        *("dul.event_queue", "dul.to_user_queue", "dul.state_machine.current_state", "requestor.primitive"),
    ],
)
def test_the_state_that_we_touch_is_still_there(association, name):
    *path, last = name.split(".")
    assert hasattr(reduce(getattr, path, association), last)


@pytest.mark.parametrize(
    ("caller", "call"),
    [
        ("dul.run_reactor", "self._is_transport_event()"),
        ("dul.run_reactor", "self._run_loop_delay"),
        ("dul._read_pdu_data", "self.socket.recv("),
        ("_run_reactor", "self.dimse.get_msg("),
        ("dimse.send_msg", "self.dul.send_pdu("),
        ("dimse.receive_primitive", "if self.message is None"),
        ("acse._negotiate_as_acceptor", "self.send_accept()"),
        ("acse._negotiate_as_acceptor", "_config.UNRESTRICTED_STORAGE_SERVICE"),
    ],
)
def test_what_we_replace_is_still_what_is_called(association, caller, call):
    assert call in inspect.getsource(reduce(getattr, caller.split("."), association))


def test_a_connection_is_still_set_up_and_written_as_we_expect():
    assert "self._create_association()" in inspect.getsource(RequestHandler.handle)
    assert "data_set).write(" in inspect.getsource(DIMSEMessage.decode_msg)
    assert callable(AssociationSocket.recv) and hasattr(_config, "LOG_HANDLER_LEVEL")
