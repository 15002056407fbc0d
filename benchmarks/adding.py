"""The adding task: a RIM with discretized, Gumbel-Softmax and continuous communication, on longer gaps than it saw.

A sequence has random numbers, of which two among the first few are marked. After a gap of unmarked numbers the
model gives the sum of the two. Always answering 1 has a mean squared error of 1/6.

    python benchmarks/adding.py
"""

import argparse
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pacbound.format.layers.bottleneck import DiscreteBottleneck
from pacbound.format.layers.rim import RIM
from pacbound.training.traffic import Traffic

METHODS = ("discretized", "gumbel-softmax", "continuous")
MARKED_AMONG, HIDDEN, MODULES, ACTIVE, LEVELS, GROUPS = 5, 12, 4, 3, 16, 4
BATCH, TEST_EXAMPLES, LR = 64, 2000, 0.01
# Table 4 of the paper.
CODEBOOK_LOSS_WEIGHT = 0.25
REVIVE_EVERY = 100


class GumbelSoftmax(nn.Module):
    """The same number of shared codes, chosen by sampling from learned logits, and by their maximum in testing."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Linear(HIDDEN // GROUPS, LEVELS)
        self.codebook = nn.Parameter(0.1 * torch.randn(LEVELS, HIDDEN // GROUPS))

    def forward(self, h: Tensor) -> Tensor:
        logits = self.logits(h.unflatten(-1, (GROUPS, -1)))
        if self.training:
            return (functional.gumbel_softmax(logits, hard=True) @ self.codebook).flatten(-2)
        return self.codebook[logits.argmax(dim=-1)].flatten(-2)


class Adder(nn.Module):
    def __init__(self, method: str) -> None:
        super().__init__()
        self.rim = RIM(2, HIDDEN, MODULES, ACTIVE, None, GROUPS)
        self.head = nn.Linear(MODULES * HIDDEN, 1)
        # Made last, so that with one seed the methods start from the same weights.
        if method == "discretized":
            self.rim.bottleneck = DiscreteBottleneck(HIDDEN, LEVELS, GROUPS)
        elif method == "gumbel-softmax":
            self.rim.bottleneck = GumbelSoftmax()

    def forward(self, x: Tensor) -> Tensor:
        return 1 + self.head(self.rim(x)[:, -1].tanh())[:, 0]


def examples(count: int, gap: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    numbers = torch.rand(count, MARKED_AMONG + gap, generator=generator)
    marked = torch.rand(count, MARKED_AMONG, generator=generator).topk(2).indices
    marks = torch.zeros_like(numbers).scatter(1, marked, 1)
    return torch.stack([2 * numbers - 1, 2 * marks], dim=-1), (numbers * marks).sum(dim=1)


def train(method: str, seed: int, steps: int, gap: int) -> Adder:
    torch.manual_seed(seed)
    model, data = Adder(method), torch.Generator().manual_seed(seed)
    optimizer = torch.optim.Adam(model.parameters(), LR, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / steps)))
    with Traffic(model) as traffic:
        for step in range(steps):
            x, sums = examples(BATCH, gap, data)
            if step % REVIVE_EVERY == 0:
                with torch.no_grad():
                    model(x)
                for layer, h in traffic.take().items():
                    (layer.revive if step else layer.start)(h)
            loss = functional.mse_loss(model(x), sums) + CODEBOOK_LOSS_WEIGHT * traffic.loss()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
    return model.eval()


def run(method: str, seed: int, steps: int, gaps: list[int]) -> list[float]:
    """The mean squared error at each gap, after training on the first."""
    torch.set_num_threads(1)
    model, data = train(method, seed, steps, gaps[0]), torch.Generator().manual_seed(2**32 - 1)
    with torch.no_grad():
        tests = (examples(TEST_EXAMPLES, gap, data) for gap in gaps)
        return [float(functional.mse_loss(model(x), sums)) for x, sums in tests]


def table(errors: dict[str, list[list[float]]], gaps: list[int]) -> str:
    """In Markdown: the mean and the standard deviation over the seeds."""
    lines = [["communication", f"gap {gaps[0]} (trained)", *(f"gap {gap}" for gap in gaps[1:])]]
    lines.append(["---"] * len(lines[0]))
    for method, by_seed in errors.items():
        by_gap = zip(*by_seed, strict=True)
        lines.append([method, *(f"{statistics.mean(e):.4f} ± {statistics.stdev(e):.4f}" for e in by_gap)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=1400, help="of training, for each run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--gaps", type=int, nargs="+", default=[20, 40, 100], help="the first is trained on")
    parser.add_argument("--workers", type=int, default=2, help="single-threaded processes")
    parser.add_argument("--out", type=Path, help="a JSON file for every run's errors")
    options = parser.parse_args()
    if options.seeds < 2 or min(options.steps, options.workers, *options.gaps) < 1:
        parser.error("A spread needs --seeds of 2 or more, and the other numbers must be positive.")

    began = time.perf_counter()
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        runs = {
            method: [pool.submit(run, method, seed, options.steps, options.gaps) for seed in range(options.seeds)]
            for method in METHODS
        }
        errors = {method: [future.result() for future in futures] for method, futures in runs.items()}
    print(table(errors, options.gaps))
    print(
        f"\nMean squared error over {options.seeds} seeds (guessing gives 0.1667), after {options.steps} steps. "
        f"torch {torch.__version__}, {options.workers} processes, {time.perf_counter() - began:.0f} s."
    )
    if options.out:
        options.out.write_text(json.dumps({"gaps": options.gaps, "steps": options.steps, "errors": errors}, indent=2))


if __name__ == "__main__":
    main()
