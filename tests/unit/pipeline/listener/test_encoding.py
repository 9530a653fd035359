from io import BytesIO
from types import SimpleNamespace

import pydicom
import pytest
from pydicom.uid import ImplicitVRLittleEndian, MRImageStorage
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode

from prostate_qc.pipeline.listener.encoding import as_file, stored_response


@pytest.fixture(params=["1.2.3", "1.2.34"], ids=["padded", "even"])
def primitive(request):
    primitive = C_STORE()
    primitive.AffectedSOPClassUID, primitive.AffectedSOPInstanceUID = MRImageStorage, request.param
    return primitive


def test_the_response_is_what_pynetdicom_would_send(primitive):
    primitive.MessageIDBeingRespondedTo, primitive.Status = 65535, 0
    message = C_STORE_RSP()
    message.primitive_to_message(primitive)
    (theirs,) = message.encode_msg(5, 0)
    assert stored_response(primitive, 5).presentation_data_value_list == theirs.presentation_data_value_list


def test_the_file_has_the_meta_information_that_pynetdicom_gives(primitive):
    dataset = pydicom.Dataset()
    dataset.PatientID = "PHANTOM"
    primitive.DataSet = BytesIO(body := encode(dataset, True, True))
    event = SimpleNamespace(
        request=primitive, context=SimpleNamespace(transfer_syntax=ImplicitVRLittleEndian)
    )
    meta = create_file_meta(
        sop_class_uid=MRImageStorage,
        sop_instance_uid=primitive.AffectedSOPInstanceUID,
        transfer_syntax=ImplicitVRLittleEndian,
    )
    file = as_file(event)
    read = pydicom.dcmread(BytesIO(file))
    assert read == dataset
    assert list(read.file_meta)[1:] == list(meta)[1:-1]  # less the length, and a version name
    assert file[144 + read.file_meta.FileMetaInformationGroupLength :] == body
