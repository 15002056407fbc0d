"""Learning from a trained model. It shapes training alone, so it may have seen anything."""

from pathlib import Path

import torch
from torch import Tensor, nn

from pacbound.format import evaluation
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.task import Task
from pacbound.format.hub.loading import is_hub
from pacbound.format.priors import priors, user
from pacbound.format.priors.weights import load_into, read_weights
from pacbound.format.support.errors import InputError
from pacbound.settings import Settings


def soft_targets(task: Task, settings: Settings, device: torch.device) -> Tensor | None:
    """Half the label and half the teacher's opinion."""
    if settings.teacher is None:
        return None
    teacher = user.with_logits(_teacher(task.info, settings), task.info).to(device)
    opinions = evaluation.run(lambda x: teacher(x).softmax(dim=1), task.train.x, device, "Asking the teacher")
    labels = torch.tensor(task.train.y)[:, None] == torch.arange(len(task.info.classes))
    return (torch.from_numpy(opinions).nan_to_num() + labels) / 2


def _teacher(data: DatasetInfo, settings: Settings) -> nn.Module:
    if not isinstance(settings.teacher, Path):
        return user.instantiate(settings.teacher, data)
    if is_hub(settings.model):
        raise InputError("--teacher cannot hold weights for a hub model. Name a trained model as file.py:name.")
    network = priors.architecture(settings.model, data)
    load_into(network, read_weights(settings.teacher))
    return network.eval()
