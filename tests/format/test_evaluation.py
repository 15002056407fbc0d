import numpy as np
import pytest
import torch

from pacbound.format import evaluation
from pacbound.format.support.errors import InputError

CPU = torch.device("cpu")


def test_near_ties_and_non_finite_outputs_are_never_right():
    logits = np.array([[1, 0], [1, 1 - 1e-6], [0, 0], [np.nan, 0], [np.inf, 0], [0, 1], [1e-9, 0]], np.float32)
    predictions = evaluation.predict(lambda x: x, logits, CPU)
    wrong = predictions.wrong(np.zeros(7, int))
    assert wrong.tolist() == [False, False, False, True, True, True, False]
    assert (wrong | predictions.near_tie).tolist() == [False, True, True, True, True, True, True]


def test_an_unknown_label_is_an_error_even_against_a_non_finite_output():
    predictions = evaluation.predict(lambda x: x, np.array([[np.nan, 0], [1, 0]], np.float32), CPU)
    assert predictions.wrong(np.array([-1, -1])).all()


def test_every_example_is_run_once_in_float32_whatever_the_caller_has_set():
    x, weights = np.random.default_rng(0).normal(size=(2500, 64)).astype(np.float32), torch.randn(64, 64)
    before = torch.backends.mkldnn.matmul.fp32_precision
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu"):
            outputs = evaluation.run(lambda batch: batch @ weights, x, CPU, "")
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = before
    np.testing.assert_allclose(outputs, x.astype(float) @ weights.double().numpy(), atol=1e-4)


def test_half_precision_logits_are_refused():
    with pytest.raises(InputError, match="float32"):
        evaluation.predict(lambda x: x.half(), np.ones((3, 2), np.float32), CPU)


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", "cpu:1", ""])
def test_a_device_that_is_not_there_is_named(name):
    with pytest.raises(InputError, match="--device"):
        evaluation.choose_device(name)
