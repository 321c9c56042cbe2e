"""Processes that run steps one after another, so that torch is imported once a core and not once a step."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import TracebackType
from typing import Self

from prism_core.errors import Fault, PrismError
from prism_core.manifests import Manifest
from prism_core.steps import Step
from prism_core.store import open_store

REPORT_SECONDS = 0.2

Update = float | Manifest
"""The share of a step that is done, or its manifest once all of it is."""


def _serve(pipe: Connection, location: str, scratch: Path, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner decides what Ctrl-C means
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    # A step is one process, and trl refuses to train in one that sees several GPUs.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    from prism_jobs.execute import execute

    store, reported = open_store(location), 0.0

    def progress(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= REPORT_SECONDS:
            reported = time.monotonic()
            pipe.send(share)

    while True:
        try:
            step = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(execute(step, store, scratch, progress))
        except PrismError as error:
            pipe.send(error)
        except (OSError, MemoryError) as error:
            pipe.send(Fault(f"the {step.title} failed: {error or 'out of memory'}"))
        except Exception:
            pipe.send(Fault(f"the {step.title} failed unexpectedly:\n{traceback.format_exc()}"))


def _exit_with_parent() -> None:
    """A worker that outlived a killed runner would go on writing, under the next runner's lock."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


class Workers:
    def __init__(self, size: int, threads: int, location: str, scratch: Path) -> None:
        self._size, self._arguments = size, (location, scratch, threads)
        self._processes: dict[Connection, multiprocessing.process.BaseProcess] = {}
        self.running: dict[Connection, Step] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for process in self._processes.values():
            process.kill()
            process.join()

    @property
    def has_room(self) -> bool:
        return len(self.running) < self._size

    def start(self, step: Step) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self.running), None) or self._spawn()
        self.running[pipe] = step
        with suppress(BrokenPipeError):  # `updates` reports a worker that died while idle
            pipe.send(step)

    def updates(self) -> Iterator[tuple[Step, Update]]:
        """Waits for news of any running step. Raises the cause if one failed."""
        ready = wait(list(self.running))
        for pipe, step in list(self.running.items()):
            if pipe not in ready:
                continue
            try:
                update = pipe.recv()
            except (EOFError, ConnectionError):
                self._processes[pipe].join()
                raise Fault(
                    f"the process running the {step.title} died with status {self._processes[pipe].exitcode}. If "
                    "memory ran out, try --workers 1. Run the same command again to resume"
                ) from None
            if isinstance(update, PrismError):
                raise update
            if isinstance(update, Manifest):
                del self.running[pipe]
            yield step, update

    def _spawn(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self._processes[ours] = process = context.Process(target=_serve, args=(theirs, *self._arguments))
        process.start()
        theirs.close()
        return ours
