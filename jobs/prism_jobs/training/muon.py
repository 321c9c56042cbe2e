"""Muon (Jordan and others, 2024): each matrix moves along its momentum, with the singular values made equal.

torch's own goes a matrix at a time, which for `tiny` is a quarter of an update. This one stacks those of one shape.
"""

from collections import defaultdict
from typing import Any

import torch

from prism_jobs.model.devices import has_bfloat16

MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5
ADAM_STEP = 0.2  # the size of a usual Adam update, so that one learning rate suits both


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[torch.Tensor], learning_rate: float) -> None:
        shapes = defaultdict[torch.Size, list[torch.Tensor]](list)
        for matrix in matrices:
            shapes[_wide(matrix).shape].append(matrix)
        super().__init__([{"params": alike} for alike in shapes.values()], {"lr": learning_rate})
        self._dtype = torch.bfloat16 if has_bfloat16() else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        a, b, c = NEWTON_SCHULZ
        for group in self.param_groups:
            matrices, state = group["params"], self.state[group["params"][0]]
            gradients = torch.stack([_wide(matrix.grad) for matrix in matrices])
            state["momentum"] = gradients + MOMENTUM * state.get("momentum", 0)
            moves = gradients + MOMENTUM * state["momentum"]
            moves = torch.nn.functional.normalize(moves, dim=(1, 2)).to(self._dtype)  # type: ignore[arg-type]
            for _ in range(ITERATIONS):
                gram = moves @ moves.mT
                moves = torch.baddbmm(moves, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), moves, beta=a)
            for matrix, move in zip(matrices, moves.float(), strict=True):
                _wide(matrix).sub_(move, alpha=group["lr"] * ADAM_STEP * moves.shape[2] ** 0.5)


def _wide(matrix: torch.Tensor) -> torch.Tensor:
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
