"""What one pass knows: the cluster's objects and the store's manifests, at one moment."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from prism_core.manifests import Manifest
from prism_core.pod import Progress
from prism_operator.cache import Objects
from prism_operator.kube import Key, Obj, holds, is_deleting
from prism_operator.listings import Listing
from prism_operator.objects.metadata import ROLE, WORKLOAD, label_of
from prism_operator.settings import Settings


@dataclass(frozen=True)
class World:
    settings: Settings
    now: datetime
    objects: Objects
    manifests: Mapping[str, Manifest]
    listings: Mapping[str, Listing] = field(default_factory=dict)
    """By Ensemble."""
    progress: Mapping[str, Progress] = field(default_factory=dict)
    """By step folder."""
    damaged: Mapping[str, str] = field(default_factory=dict)
    """Step folders whose manifest cannot be used, and why."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """By resource uid: why something that was wanted for it keeps failing."""
    swept: bool = False
    """Whether everything has just been listed afresh. Housekeeping is done then."""
    store_error: str | None = None
    store_error_lasts: bool = False
    """A store that is only restarting changes no status."""
    pull_secrets: Mapping[str, bytes] = field(default_factory=dict)

    def get(self, kind: str, name: str, namespace: str = "") -> Obj | None:
        return self.objects[kind].get(Key(kind, namespace, name))

    def listing(self, ensemble: str) -> Listing:
        return self.listings.get(ensemble, Listing())

    def all(self, kind: str) -> list[Obj]:
        """Oldest first, which is the order of the queue for GPUs."""
        found = self.objects[kind].values()
        return sorted(found, key=lambda obj: (obj["metadata"]["creationTimestamp"], obj["metadata"]["name"]))

    def pods_of(self, workload: Obj) -> list[Obj]:
        """Not those of an earlier Job of the same name."""
        metadata = workload["metadata"]
        pods = self._pods[metadata["namespace"], metadata["name"]]
        if workload["kind"] == "Job":
            return [pod for pod in pods if label_of(pod, "batch.kubernetes.io/controller-uid") == metadata["uid"]]
        return pods

    def has_succeeded(self, job: Obj) -> bool:
        """Its pod says so a second or two before it does."""
        return holds(job, "Complete") or any(pod["status"]["phase"] == "Succeeded" for pod in self.pods_of(job))

    @cached_property
    def _pods(self) -> dict[tuple[str, str], list[Obj]]:
        found = defaultdict(list)
        for key, pod in self.objects["Pod"].items():
            found[key.namespace, label_of(pod, WORKLOAD)].append(pod)
        return found

    @cached_property
    def decoy(self) -> Obj | None:
        """The chart's decoy pod, if it is up."""
        pods = (pod for key, pod in self.objects["Pod"].items() if key.namespace == self.settings.namespace)
        return next(
            (p for p in pods if label_of(p, ROLE) == "decoy" and holds(p, "Ready") and not is_deleting(p)), None
        )

    @cached_property
    def uids(self) -> set[str]:
        return {obj["metadata"]["uid"] for objects in self.objects.values() for obj in objects.values()}
