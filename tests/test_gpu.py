"""These skip without CUDA."""

import pytest
import torch

import pacbound
from pacbound.training import acceleration

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "options",
    [
        {"model": "scattering"},
        {"model": "lenet5", "levels": 5, "dim": 100},
        {"model": "cnn", "quantizer": "lattice", "dim": 100},
        {"model": "cnn", "prior_fraction": 0.5},
    ],
)
def test_a_certificate_from_a_gpu_repeats_and_verifies_on_a_cpu(bars, options):
    data = bars(3000)
    first, second = (pacbound.compute(dataset=data, effort="quick", epochs=10, **options) for _ in range(2))
    assert first.environment["device"] != "cpu" and first.bound < 0.4
    assert first.message == second.message
    assert pacbound.verify(first, data, device="cpu")


def test_data_that_does_not_fit_streams(bars, monkeypatch):
    options = {"dim": 50, "levels": 3, "epochs": 3, "effort": "quick"}
    resident = pacbound.compute("mlp", bars(), **options)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    assert pacbound.compute("mlp", bars(), **options).message == resident.message


def test_the_step_is_captured_and_never_waits_for_the_host(bars, monkeypatch):
    replays, call = [], acceleration.Captured.__call__

    def watched(self, x, targets):
        replays.append(self._graph is not None)
        torch.cuda.set_sync_debug_mode("error" if replays[-1] else "default")
        try:
            call(self, x, targets)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(acceleration.Captured, "__call__", watched)
    pacbound.compute("lenet5", bars(3000), dim=100, levels=3, epochs=2, effort="quick")
    assert sum(replays) > 0.8 * len(replays)


def test_certification_turns_tf32_off():
    from pacbound.core import evaluation

    x, kernel = torch.randn(8, 64, 16, 16), torch.randn(64, 64, 3, 3)
    found = evaluation.run(lambda batch: torch.conv2d(batch, kernel.cuda()), x.numpy(), torch.device("cuda"), "")
    torch.testing.assert_close(
        torch.from_numpy(found).double(), torch.conv2d(x.double(), kernel.double()), atol=1e-3, rtol=0
    )
