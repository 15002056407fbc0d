"""Learning from a trained model. It shapes training alone, so it may have seen anything."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.task import Task
from pacbound.format.names import is_hub
from pacbound.format.priors import user
from pacbound.format.priors.ordinary import architecture
from pacbound.format.priors.weights import load_into, read_weights
from pacbound.format.support.errors import InputError
from pacbound.guards.tracing import refuse_sigmoid


def soft_targets(task: Task, given: Any, model: Any, device: torch.device) -> Tensor | None:
    """Half the label and half the teacher's opinion. `given` is a trained model, or a file of weights for `model`."""
    if given is None:
        return None
    refuse_sigmoid(network := _teacher(task.info, given, model), task.info)
    teacher = user.with_logits(network, task.info).to(device)
    opinions = evaluation.run(lambda x: teacher(x).softmax(dim=1), task.train.x, device, "Asking the teacher")
    labels = torch.tensor(task.train.y)[:, None] == torch.arange(len(task.info.classes))
    return (torch.from_numpy(opinions).nan_to_num() + labels) / 2


def _teacher(data: DatasetInfo, given: Any, model: Any) -> nn.Module:
    if not isinstance(given, Path):
        return user.instantiate(given, data)
    if is_hub(model):
        raise InputError("--teacher cannot hold weights for a hub model. Name a trained model as file.py:name.")
    network = architecture(model, data)
    load_into(network, read_weights(given))
    return network.eval()
