import warnings

import pytest
import torch

from vslot import VslotError
from vslot.backbone.device import is_out_of_memory, select_device


@pytest.fixture
def install_gpus(monkeypatch):
    """Return a function that installs fake CUDA devices, with a working flag for each."""
    ones = torch.ones

    def install(*working):
        def create_on_device(*shape, device):
            if device.startswith("cuda") and not working[int(device[-1])]:
                warnings.warn("a long warning", stacklevel=1)
                raise RuntimeError("CUDA error: no kernel image is available\nMore advice")
            return ones(*shape)

        monkeypatch.setattr("torch.cuda.device_count", lambda: len(working))
        monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
        monkeypatch.setattr("torch.ones", create_on_device)

    return install


@pytest.mark.parametrize(
    ("working", "device", "warning_count"),
    [((), "cpu", 0), ((True,), "cuda:0", 0), ((False,), "cpu", 1), ((False, True), "cuda:1", 1)],
)
def test_auto_selects_the_first_working_device(install_gpus, caplog, recwarn, working, device, warning_count):
    install_gpus(*working)
    assert select_device("auto") == torch.device(device)
    assert not recwarn
    assert caplog.messages == warning_count * [
        "Warning: skipping device cuda:0, which failed: CUDA error: no kernel image is available"
    ]


def test_failing_requested_gpu_gives_one_line_error(install_gpus, caplog):
    install_gpus(False, True)
    with pytest.raises(VslotError) as error_info:
        select_device("cuda")
    assert (
        str(error_info.value) == "--device: cuda:0 cannot be used: CUDA error: no kernel image is available"
    )
    assert not caplog.messages


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError(), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 8.1 GiB)"), True),
        (RuntimeError("Invalid buffer size: 21.3 GiB"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), True),
        (RuntimeError("shapes cannot be multiplied"), False),
        (VslotError("out of memory.mp4: not a video"), False),
    ],
)
def test_out_of_memory_is_distinguished_from_other_errors(error, expected):
    assert is_out_of_memory(error) == expected
