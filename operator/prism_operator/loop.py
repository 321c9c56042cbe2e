"""The reconciling thread: observe, decide, write. Any event wakes it, and it also wakes by itself."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import structlog

from prism_core.errors import Fault
from prism_core.pod import Progress
from prism_core.store.s3 import S3Store
from prism_operator import metrics
from prism_operator.cache import Cache, Objects
from prism_operator.credentials import Issuer
from prism_operator.decision import Decision
from prism_operator.kube import BUILT_IN_KINDS, THREADS, WATCHED, Api, ApiError, Obj, is_deleting
from prism_operator.listings import Listings
from prism_operator.objects.metadata import ROLE
from prism_operator.reconcilers import reconcile
from prism_operator.settings import Settings, pull_secrets
from prism_operator.shelf import Shelf
from prism_operator.world import World
from prism_operator.writer import Writer

TICK_SECONDS = 10  # for progress, and for whatever falls due with time
GATHER_SECONDS = 0.05  # events come in bursts
IDLE_FACTOR = 20  # in a large cluster, ticks and sweeps are spaced out to a twentieth of the time
BLIP_SECONDS = 20
WITH_PROGRESS = ("Training", "Gating")

log = structlog.get_logger()


class Loop:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._api, self._cache = settings, Api(), Cache()
        self._threads = ThreadPoolExecutor(THREADS)
        store = S3Store(settings.store.uri)
        self._shelf = Shelf(store, self._threads, Listings(store, settings.store))
        self._writer = Writer(self._api, self._cache, self._shelf, Issuer(settings.store), self._threads, self._beat)
        self._news = threading.Event()
        self._last_beat = time.monotonic()
        self._sweep_at = self._tick_at = 0.0
        self._store_error: str | None = None
        self._store_seen = time.monotonic()
        self._runs_seen: set[str] = set()
        self._running: list[str] = []
        self._progress: dict[str, Progress] = {}

    def observe(self, obj: Obj, deleted: bool) -> None:
        if deleted:
            self._cache.drop(obj)
        else:
            self._cache.put(obj)
        self._news.set()

    @property
    def stalled_for(self) -> float:
        return time.monotonic() - self._last_beat

    def _beat(self) -> None:
        self._last_beat = time.monotonic()

    def run(self) -> None:
        while True:
            self._news.clear()
            try:
                with metrics.PASS_SECONDS.time():
                    thinking = self._pass()
            except Exception as error:
                metrics.PASS_ERRORS.inc()
                log.error("pass failed", cause=str(error), exc_info=not isinstance(error, ApiError))
                time.sleep(2)
                continue
            self._beat()
            due = min(self._sweep_at, self._tick_at, self._writer.next_retry or self._tick_at)
            self._news.wait(max(0, due - time.monotonic()))
            time.sleep(max(GATHER_SECONDS, thinking))  # so that deciding never takes more than half of a core

    def _pass(self) -> float:
        """Returns how long one round of deciding took."""
        started = time.monotonic()
        swept, ticked = started >= self._sweep_at, started >= self._tick_at
        if swept:
            self._relist()
        try:
            if swept or (ticked and self._store_error):
                self._shelf.refresh(make_bucket=self._settings.store.embedded)
                self._shelf.listings.forget()
                self._store_error = None
            if ticked and not self._store_error:
                self._shelf.listings.forget_problems()
                self._progress = self._shelf.progress(self._running)
        except Fault as fault:
            self._store_error = str(fault)
        if swept:
            now = time.monotonic()
            self._sweep_at = now + max(self._settings.sweep_seconds, IDLE_FACTOR * (now - started))

        decision, thinking = self._decide(swept)
        if ticked:
            self._tick_at = time.monotonic() + max(2 if self._store_error else TICK_SECONDS, IDLE_FACTOR * thinking)
        if not self._store_error:
            self._store_seen = time.monotonic()
        self._running = [folder for folder, state in decision.steps.items() if state.reason in WITH_PROGRESS]
        self._writer.carry_out(decision)
        metrics.observe(decision)
        return thinking

    def _decide(self, swept: bool) -> tuple[Decision, float]:
        """Again after each answer from the store, until nothing was decided on a guess."""
        objects, now = self._view(), datetime.now(UTC)
        try:
            listings = {} if self._store_error else self._shelf.listings.of(objects["Ensemble"].values(), now)
        except Fault as fault:
            listings, self._store_error, self._tick_at = {}, str(fault), 0
        world = World(
            self._settings,
            now,
            objects,
            self._shelf,
            listings,
            progress=self._progress,
            refused=self._writer.refused,
            swept=swept,
            store_error_lasts=time.monotonic() - self._store_seen > BLIP_SECONDS,
            pull_secrets=pull_secrets(self._settings),
        )
        while True:
            self._shelf.begin()
            started = time.thread_time()
            decision = reconcile(replace(world, damaged=self._shelf.damaged, store_error=self._store_error))
            thinking = time.thread_time() - started
            self._beat()
            try:
                if self._store_error or not self._shelf.catch_up(decision.jobs):
                    return decision, thinking
            except Fault as fault:
                self._store_error, self._tick_at = str(fault), 0

    def _view(self) -> Objects:
        """Watches of different kinds keep no order. A new run must not be seen before an edit that came ahead of it,
        or it would pin models that answer the Condition as it was. The same goes for an exclusion list."""
        objects = self._cache.snapshot()
        runs = {run["metadata"]["uid"] for run in objects["ScreeningRun"].values()}
        if runs - self._runs_seen:
            self._shelf.listings.forget()
            for kind in ("Ensemble", "Condition"):
                self._cache.relist(objects[kind].values(), self._api.list(kind))
            objects = self._cache.snapshot() | {"ScreeningRun": objects["ScreeningRun"]}
        self._runs_seen = runs
        return objects

    def _relist(self) -> None:
        """A watch that breaks and starts again does not say what was deleted in between."""
        self._cache.age()
        before = self._cache.snapshot()
        for kind in WATCHED:
            self._cache.relist(before[kind].values(), self._api.list(kind, selector=ROLE * (kind in BUILT_IN_KINDS)))
        namespaces = [key.name for key, obj in self._cache.snapshot()["Namespace"].items() if not is_deleting(obj)]
        self._cache.relist(
            before["Secret"].values(), (s for found in self._threads.map(self._secrets, namespaces) for s in found)
        )

    def _secrets(self, namespace: str) -> list[Obj]:
        try:
            return list(self._api.list("Secret", namespace, ROLE))
        except ApiError as error:
            if error.code != 403:  # its RoleBinding is not there yet
                raise
            return []
