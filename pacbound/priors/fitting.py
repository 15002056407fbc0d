"""Ordinary training of all of a network's weights, on a prior split. No function here is given a certified example."""

import copy
import hashlib

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format import evaluation
from pacbound.format.data.task import UNKNOWN, Examples
from pacbound.format.priors.weights import weights_of, weights_sha256
from pacbound.guards import tracing
from pacbound.training.runtime import distributed
from pacbound.training.runtime.acceleration import Shortcuts
from pacbound.training.runtime.batches import Batches
from pacbound.training.runtime.checkpoints import Checkpoints, digest
from pacbound.training.runtime.descent import Goal, Schedule, descend
from pacbound.training.traffic import Traffic

_LR, _WEIGHT_DECAY, _BATCH_SIZE = 6e-3, 0.1, 128
_FEWEST_STEPS = 50


def augment(x: Tensor, mirror: bool) -> Tensor:
    """Shift each image by up to a tenth of its side, and perhaps mirror it."""
    count, _, height, width = x.shape

    def shifted(side: int) -> Tensor:
        offsets = torch.randint(-(side // 10), side // 10 + 1, (count, 1), device=x.device)
        return (torch.arange(side, device=x.device) + offsets).clamp(0, side - 1)

    rows, columns = shifted(height), shifted(width)
    if mirror:
        columns = columns.where(torch.rand(count, 1, device=x.device) < 0.5, columns.flip(1))
    x = x.gather(2, rows[:, None, :, None].expand_as(x))
    return x.gather(3, columns[:, None, None, :].expand_as(x))


def train_weights(
    network: nn.Module,
    examples: Examples,
    epochs: int,
    seed: int,
    device: torch.device,
    checkpoints: Checkpoints,
    *,
    mirror: bool = False,
    weights: np.ndarray | None = None,
    with_codebook_losses: bool = False,
) -> None:
    """Train `network`, which gives logits, in place. It ends on the CPU, in evaluation mode."""
    images = examples.x.ndim == 4 and examples.x.dtype == np.uint8
    content = hashlib.sha256(np.ascontiguousarray(examples.x).data)
    content.update(examples.y.tobytes())
    # A small split gets the steps that it needs from more passes.
    epochs *= max(1, _FEWEST_STEPS * _BATCH_SIZE // len(examples))
    # Batch normalisation cannot train on a last batch of one example.
    batch_size = next(
        size for size in range(_BATCH_SIZE, 2 * _BATCH_SIZE) if len(examples) % size != 1 or len(examples) == 1
    )
    schedule = Schedule(epochs, _LR, batch_size, seed, _WEIGHT_DECAY)
    architecture = tracing.fingerprint(network.cpu().eval(), evaluation.as_input(examples.x[:2]))
    key = digest(content.hexdigest(), weights_sha256(weights_of(network)), architecture, schedule, mirror, weights)
    weight = None if weights is None else torch.tensor(weights, dtype=torch.float32, device=device)

    def losses(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits = shortcuts.run(network, augment(x, mirror) if images else x)
        loss = functional.cross_entropy(
            logits, labels, weight, reduction="none", ignore_index=UNKNOWN, label_smoothing=0.1
        )
        return loss + traffic.loss() if with_codebook_losses else loss, logits.argmax(dim=1) != labels

    batches = Batches(examples.x, torch.tensor(examples.y), device)
    shortcuts = Shortcuts.tried(network.to(device).eval(), network, batches, bfloat16=images)
    network.train()
    goal = Goal(list(network.parameters()), losses, state=list(network.buffers()))
    with Traffic(network if with_codebook_losses else nn.Identity()) as traffic:
        descend(goal, batches, schedule, checkpoints, key, "Training the prior")
    network.cpu().eval().load_state_dict(distributed.from_leader(lambda: weights_of(network)))


def mirror_is_harmless(
    network: nn.Module, examples: Examples, seed: int, device: torch.device, checkpoints: Checkpoints
) -> bool:
    """Whether a network that has seen no mirror image, briefly trained, does about as well on them."""
    if examples.x.ndim != 4 or examples.x.dtype != np.uint8 or len(examples) < 100:
        return False
    held = min(2000, len(examples) // 4)
    trial = copy.deepcopy(network)
    train_weights(trial, examples.part(slice(held, held + 12_000)), 1, seed, device, checkpoints)
    plain, mirrored = (
        evaluation.predict(trial.to(device), x, device).wrong(examples.y[:held]).mean()
        for x in (examples.x[:held], examples.x[:held, :, :, ::-1].copy())
    )
    return distributed.from_leader(lambda: bool(mirrored <= 1.1 * plain + 0.01))
