"""The errors are torch's own words, raised here by the work itself: there need be no GPU."""

import pytest

from prostate_qc.measure import model_host
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.measure.model_host import ModelHost

TOO_OLD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def devices_for_models(monkeypatch):
    monkeypatch.setattr(model_host, "Models", lambda _, device: device)


def failing(error):
    def work(device):
        if device != "cpu":
            raise RuntimeError(error)
        return device

    return work


@pytest.mark.parametrize(
    "error",
    [
        "CUDA out of memory.",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_a_full_gpu_is_left_alone_for_a_while(error, monkeypatch, caplog):
    monkeypatch.setattr(model_host, "ASK_GPU_AGAIN_S", 0)
    host = ModelHost(DEFAULT_BUNDLE, "cuda")
    assert [host.run(failing(error)), host.run(str)] == ["cpu", "cuda"]
    assert "out of memory" in caplog.text


def test_only_auto_gives_up_a_gpu_that_torch_cannot_drive(caplog):
    host = ModelHost(DEFAULT_BUNDLE, "auto")
    assert [host.run(failing(TOO_OLD)), host.run(str)] == ["cpu", "cpu"]
    assert "cannot drive the GPU" in caplog.text
    with pytest.raises(RuntimeError, match="no kernel image"):
        ModelHost(DEFAULT_BUNDLE, "cuda").run(failing(TOO_OLD))


def test_an_error_of_a_gpu_that_has_worked_is_raised_so_that_its_process_is_replaced():
    host = ModelHost(DEFAULT_BUNDLE, "auto")
    host.run(str)
    with pytest.raises(RuntimeError, match="illegal"):
        host.run(failing("CUDA error: an illegal memory access was encountered"))
