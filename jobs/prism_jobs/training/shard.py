"""One process's part of a primary under FSDP: its share of the weights, the gradients and the optimizer's state."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from accelerate import Accelerator, FullyShardedDataParallelPlugin, ParallelismConfig  # type: ignore[import-untyped]
from accelerate.utils import AutocastKwargs, fsdp2_prepare_model  # type: ignore[import-untyped]
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import AutoModelForCausalLM

from prism_jobs.model.devices import device
from prism_jobs.training.batches import Window, share_of
from prism_jobs.training.checkpoints import OPTIMIZERS, mark
from prism_jobs.training.targets import IGNORED
from prism_jobs.training.update import MAX_GRAD_NORM, adam, apply, loss_of, trained_weights


@dataclass(frozen=True)
class Setup:
    processes: int
    rendezvous: Path
    start: Path
    """A checkpoint, or a model alone."""
    updates: int
    learning_rate: float
    seed: int
    bfloat16: bool


class Shard:
    def __init__(self, setup: Setup, rank: int) -> None:
        self._setup, self._rank = setup, rank
        self._accelerator = _join(setup, rank)
        model: Any = AutoModelForCausalLM.from_pretrained(setup.start, dtype=torch.float32, attn_implementation="sdpa")
        model.activation_checkpointing_enable({"use_reentrant": False})
        self.model: Any = fsdp2_prepare_model(self._accelerator, model.train())
        self.optimizer = adam(trained_weights(self.model), setup.learning_rate)
        if (setup.start / OPTIMIZERS).exists():
            self._restore(setup.start)

    def update(self, done: int, windows: list[Window]) -> None:
        accelerator, processes = self._accelerator, self._setup.processes
        torch.manual_seed(self._setup.seed + done * processes + self._rank)  # for a base with dropout
        batch = share_of(windows, self._rank, processes).to(accelerator.device)
        targets = sum(int((window[:, 1] != IGNORED).sum()) for window in windows)
        with accelerator.autocast():
            loss = loss_of(self.model, batch)
        accelerator.backward(loss * processes / targets)  # FSDP takes the mean of the processes' gradients
        accelerator.clip_grad_norm_(self.model.parameters(), MAX_GRAD_NORM)
        apply(self.optimizer, done, self._setup.updates)

    def is_finite(self) -> bool:
        return all(weights.to_local().isfinite().all() for weights in self.model.parameters())

    def save_model(self, folder: Path) -> None:
        tied = dict(self.model.named_parameters(remove_duplicate=False)).keys() - dict(self.model.named_parameters())
        weights = {name: self._whole(part) for name, part in self.model.state_dict().items() if name not in tied}
        if self._rank == 0:
            self.model.save_pretrained(folder, state_dict=weights)

    def save_checkpoint(self, folder: Path, done: int) -> None:
        """As one process would write it, so that any number of them can go on from it."""
        self.save_model(folder)
        saved = self.optimizer.state_dict()
        saved["state"] = {
            index: {name: self._whole(part) for name, part in state.items()} for index, state in saved["state"].items()
        }
        if self._rank == 0:
            mark(folder, done, [saved])

    def _restore(self, folder: Path) -> None:
        [saved] = torch.load(folder / OPTIMIZERS, map_location="cpu", weights_only=True, mmap=True)
        trained = [weights for group in self.optimizer.param_groups for weights in group["params"]]
        saved["state"] = {
            index: {name: _part(whole, trained[index]) for name, whole in state.items()}
            for index, state in saved["state"].items()
        }
        self.optimizer.load_state_dict(saved)

    def _whole(self, part: torch.Tensor) -> torch.Tensor | None:
        """Every process takes part, and only the first keeps the result, off its GPU."""
        whole = part.full_tensor() if isinstance(part, DTensor) else part
        return whole.cpu() if self._rank == 0 else None


def _part(whole: torch.Tensor, like: DTensor) -> torch.Tensor:
    """A copy, since a view would keep the whole alive. A count of steps is not divided."""
    part = distribute_tensor(whole, like.device_mesh, like.placements, src_data_rank=None) if whole.ndim else whole
    return part.clone()


def _join(setup: Setup, rank: int) -> Accelerator:
    """The processes meet through a file and talk on loopback, since a pod's network is closed."""
    os.environ |= dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank))
    os.environ |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(setup.processes))
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    if on_gpu := device().type == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, f"file://{setup.rendezvous}", rank=rank, world_size=setup.processes)
    accelerator = Accelerator(
        cpu=not on_gpu,
        mixed_precision="bf16" if setup.bfloat16 else "no",
        kwargs_handlers=[AutocastKwargs(cache_enabled=False)],  # the cache would hold a copy of every layer
    )
    # On CPUs `prepare` would ignore the plugin and replicate the model. This way, one path serves CPUs and GPUs.
    state = accelerator.state
    state.parallelism_config = ParallelismConfig(dp_shard_size=setup.processes)
    # The default mesh is of the device that torch was built for, even where there is none.
    names = tuple(state.parallelism_config.fsdp_dim_names)
    state.device_mesh = init_device_mesh(device().type, (setup.processes,), mesh_dim_names=names)
    state.fsdp_plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2, auto_wrap_policy="transformer_based_wrap", reshard_after_forward=True
    )
    return accelerator
