"""DP-SGD with the patient as the unit. Opacus clips, adds the noise and keeps the account."""

import math
import secrets
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from opacus.accountants import RDPAccountant
from opacus.optimizers import DPOptimizer
from scipy.optimize import brentq

from prism_core.errors import InputError
from prism_core.resources.privacy import Differential

PRIMARY_SHARE = 0.6  # of epsilon. Budgets add up more slowly than numbers, so the adapter is left more than the rest
CLIP = 1e-3  # every patient's gradient is longer, so each counts alike. The optimizers ignore the scale
NOISE = (0.1, 1e4)
ORDERS = [*RDPAccountant.DEFAULT_ALPHAS, 96, 128, 256]

Rounds = list[tuple[float, float, int]]
"""The noise, the sample rate and the updates of each."""


class Account(NamedTuple):
    budget: Differential
    rounds: Rounds = []

    @classmethod
    def of(cls, spent: dict[str, Any]) -> "Account":
        return cls(Differential.model_validate(spent["budget"]), [tuple(each) for each in spent["rounds"]])

    @property
    def epsilon(self) -> float:
        accountant = RDPAccountant()
        accountant.history = self.rounds
        with warnings.catch_warnings(action="ignore"):  # that more orders might give a tighter bound
            return float(accountant.get_epsilon(self.budget.delta, ORDERS))

    @property
    def noise(self) -> float:
        return self.rounds[-1][0]

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "epsilon": math.ceil(self.epsilon * 100) / 100,
            "spent": {"budget": self.budget.plain(), "rounds": self.rounds},
        }

    def spend(self, updates: int) -> "Account":
        """With one more round: the primary's, or the adapter's, which takes what is left."""
        limit = self.budget.epsilon * (1 if self.rounds else PRIMARY_SHARE)

        def after(noise: float) -> Account:
            return self._replace(rounds=[*self.rounds, (noise, self.budget.sample_rate, updates)])

        least, most = NOISE
        if after(most).epsilon > limit:
            raise InputError("spec.privacy.differential: so many updates cannot keep to that epsilon; train for fewer")
        if after(least).epsilon <= limit:
            return after(least)
        return after(round(brentq(lambda noise: after(noise).epsilon - limit, least, most, xtol=1e-4) + 1e-3, 3))


def noisy_gradient(weights: list[Any], patients: Iterable[Callable[[], None]], noise: float) -> None:
    """Each of `patients` leaves one patient's gradient in `weights`. Afterwards they hold the private sum.

    The noise comes from the system and not from the step's seed, with which anyone could subtract it.
    """
    generator = torch.Generator(weights[0].device).manual_seed(secrets.randbits(63))
    optimizer = DPOptimizer(
        torch.optim.SGD(weights),
        noise_multiplier=noise,
        max_grad_norm=CLIP,
        expected_batch_size=None,
        loss_reduction="sum",
        generator=generator,
        secure_mode=True,
    )
    for each in weights:
        each.summed_grad = torch.zeros_like(each)  # an update that draws nobody gets its noise too
    for backward in patients:
        backward()
        for each in weights:
            each.grad_sample, each.grad = (torch.zeros_like(each) if each.grad is None else each.grad)[None], None
        optimizer.clip_and_accumulate()
    optimizer.add_noise()
    for each in weights:
        each.grad_sample = each.summed_grad = None
        each.grad /= CLIP
