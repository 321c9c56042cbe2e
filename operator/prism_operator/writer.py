"""Carrying out a decision. A write that fails is tried again later, and stops only what depends on it."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

import structlog

from prism_core import zones
from prism_core.errors import PrismError
from prism_core.steps import digest_of
from prism_operator import metrics
from prism_operator.cache import Cache
from prism_operator.changes import FENCE, Change, changes, has_finalizer, has_spec, whole_spec
from prism_operator.credentials import Issuer
from prism_operator.decision import FINALIZER, Chore, Decision
from prism_operator.kube import Api, ApiError, Key, Obj, is_deleting, key_of
from prism_operator.objects.event import transition
from prism_operator.shelf import Shelf
from prism_operator.state import Phase, State

FIRST_DELAY, LONGEST_DELAY = 0.1, 30
# A new RoleBinding takes a moment to count, and a write can lose a race. Only what lasts is shown in a status.
REPORT_AFTER_TRIES = 6

log = structlog.get_logger()


@dataclass(frozen=True)
class _Failure:
    owner: str | None
    message: str
    tries: int
    retry_at: float


class Writer:
    def __init__(
        self, api: Api, cache: Cache, shelf: Shelf, issuer: Issuer, threads: Executor, beat: Callable[[], None]
    ) -> None:
        self._api, self._cache, self._shelf, self._issuer = api, cache, shelf, issuer
        self._threads, self._beat = threads, beat
        self._failures: dict[object, _Failure] = {}
        self._earlier: dict[object, _Failure] = {}
        self._accepted: dict[Key, tuple[str, str]] = {}

    @property
    def refused(self) -> dict[str, str]:
        return {f.owner: f.message for f in self._failures.values() if f.owner and f.tries >= REPORT_AFTER_TRIES}

    @property
    def next_retry(self) -> float | None:
        return min((failure.retry_at for failure in self._failures.values()), default=None)

    def carry_out(self, decision: Decision) -> None:
        self._earlier, self._failures = self._failures, {}
        self._accepted = {key: answer for key, answer in self._accepted.items() if key in decision.wanted}
        stopped: set[str | None] = set()  # resources, by uid, for which nothing more is written
        lacking: set[str | None] = set()  # resources and namespaces for which nothing more is made
        for chore in decision.chores:
            owner = chore.owner["metadata"]["uid"] if chore.owner else None
            if (
                not self._attempt((owner, chore.touches), owner, partial(self._do, chore))
                and chore.owner
                and chore.holds_up
            ):
                stopped.add(owner)
                self._report_chore(decision, chore.owner)
        for wave in changes(decision):
            due = [change for change in wave if change.owner not in stopped]
            due = [c for c in due if c.verb != "apply" or not lacking & {c.owner, c.key.namespace}]
            done = self._threads.map(lambda c: self._attempt(c, c.owner, partial(self._write, decision, c)), due)
            for verb, key, owner in (change for change, succeeded in zip(due, done, strict=True) if not succeeded):
                if verb == "report":
                    stopped.add(owner)
                elif verb == "apply" and key.kind != "Pool":
                    lacking.add((key.namespace or key.name) if key.kind in FENCE else owner)

    def _attempt(self, name: object, owner: str | None, write: Callable[[], None]) -> bool:
        earlier = self._earlier.get(name)
        if earlier and time.monotonic() < earlier.retry_at:
            self._failures[name] = earlier
            return False
        try:
            write()
        except Exception as error:
            tries = earlier.tries + 1 if earlier else 1
            delay = min(FIRST_DELAY * 2 ** min(tries, 16), LONGEST_DELAY)
            self._failures[name] = _Failure(owner, str(error), tries, time.monotonic() + delay)
            metrics.WRITE_ERRORS.inc()
            if tries > 1 or owner is None or not isinstance(error, PrismError):
                what = str(name.key if isinstance(name, Change) else name)
                log.warning("write failed", what=what, cause=str(error), exc_info=not isinstance(error, PrismError))
            return False
        finally:
            self._beat()
        return True

    def _do(self, chore: Chore) -> None:
        self._shelf.forget(chore.touches)
        if zones.EXCLUSIONS in chore.touches:
            self._shelf.listings.forget()
        chore.do(self._shelf.store)

    def _report_chore(self, decision: Decision, owner: Obj) -> None:
        """Its status would claim that the chore is done, so it gets the cause alone."""
        key, cause = key_of(owner), self.refused.get(owner["metadata"]["uid"])
        decision.finalizers.pop(key, None)
        decision.statuses.pop(key, None)
        if cause and "finished" not in owner.get("status", {}):
            decision.report_only(owner, State(Phase.BLOCKED, "StoreUnavailable", cause))
            if decision.statuses[key] != owner.get("status"):
                with suppress(ApiError):
                    self._report(decision, key, owner)

    def _write(self, decision: Decision, change: Change) -> None:
        observed = decision.world.objects[change.key.kind].get(change.key)
        if change.verb == "apply":
            return self._apply(decision, change.key, observed)
        assert observed
        try:
            if change.verb == "report":
                return self._report(decision, change.key, observed)
            answer = self._api.delete(observed)
            if answer["kind"] != "Status" and is_deleting(answer) and answer["metadata"].get("finalizers"):
                self._cache.put(answer)
                return None
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
        return self._cache.drop(observed, for_good=True)

    def _apply(self, decision: Decision, key: Key, observed: Obj | None) -> None:
        wanted = decision.wanted[key]
        if key in decision.policies:
            wanted = self._issuer.fill(wanted, decision.policies[key], decision.world.now)
        # An admission webhook may store something else than it is given. Asking again would change nothing.
        digest = digest_of(wanted)
        if observed and self._accepted.get(key) == (digest, observed["metadata"]["resourceVersion"]):
            return
        answer = self._api.apply(wanted)
        if observed and not has_spec(answer, wanted):
            answer = self._api.replace_field(answer, "/spec", whole_spec(wanted, answer))
        if key.kind != "LocalQueue":  # nothing watches it, so it is applied with each workload
            self._accepted[key] = digest, answer["metadata"]["resourceVersion"]
            self._cache.put(answer)

    def _report(self, decision: Decision, key: Key, obj: Obj) -> None:
        """Each write names the version that was decided on, so a decision from a stale view is refused."""
        finalizer, status = decision.finalizers.get(key, has_finalizer(obj)), decision.statuses.get(key)
        others = [name for name in obj["metadata"].get("finalizers", []) if name != FINALIZER]
        if finalizer and not has_finalizer(obj) and not is_deleting(obj):
            self._cache.put(obj := self._api.replace_field(obj, "/metadata/finalizers", [*others, FINALIZER]))
        if status is not None and status != obj.get("status"):
            identity = {name: obj["metadata"].get(name) for name in ("name", "namespace", "uid", "resourceVersion")}
            body = {"apiVersion": obj["apiVersion"], "kind": key.kind, "metadata": identity, "status": status}
            before, obj = obj, self._api.apply(body, "status")
            self._cache.put(obj)
            if event := transition(before, obj, decision.world.now):
                log.info("transition", resource=str(key), reason=event["reason"], message=event["message"])
                with suppress(ApiError):  # an Event is a courtesy
                    self._api.create(event)
        if not finalizer and has_finalizer(obj):
            answer = self._api.replace_field(obj, "/metadata/finalizers", others)
            if is_deleting(obj) and not others:
                self._cache.drop(obj, for_good=True)
            else:
                self._cache.put(answer)
