"""The few requests that the operator makes of the API server, on plain dictionaries."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import urllib3
from kubernetes import client, config

from prism_core.errors import Fault
from prism_core.resources.base import API_VERSION
from prism_core.resources.crds import KINDS
from prism_operator import metrics

Obj = dict[str, Any]
MANAGER = "prism-operator"
THREADS = 8
PAGE = 200

PRISM_KINDS = {kind.name: (API_VERSION, kind.plural) for kind in KINDS}
BUILT_IN_KINDS = {
    "Namespace": ("v1", "namespaces"),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", "rolebindings"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "Service": ("v1", "services"),
    "Deployment": ("apps/v1", "deployments"),
    "Job": ("batch/v1", "jobs"),
    "Pod": ("v1", "pods"),
}
WATCHED = PRISM_KINDS | BUILT_IN_KINDS
# To watch Secrets is to read every Secret in the cluster. They are listed in PRISM's own namespaces instead.
RESOURCES = WATCHED | {
    "Secret": ("v1", "secrets"),
    "Event": ("v1", "events"),
    "LocalQueue": ("kueue.x-k8s.io/v1beta2", "localqueues"),
}


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {f'{self.namespace}/{self.name}'.lstrip('/')}"


def key_of(obj: Obj) -> Key:
    return Key(obj["kind"], obj["metadata"].get("namespace") or "", obj["metadata"]["name"])


def owner_of(obj: Obj) -> str | None:
    return next((ref["uid"] for ref in obj["metadata"].get("ownerReferences", []) if ref.get("controller")), None)


def as_written(obj: Obj) -> Obj:
    """What the models of the kinds that people write take of it."""
    return {name: obj[name] for name in ("apiVersion", "kind", "spec")} | {
        "metadata": {"name": obj["metadata"]["name"]}
    }


def is_deleting(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def condition_of(obj: Obj | None, name: str) -> Obj:
    """The condition of that type, or an empty one."""
    return next((c for c in (obj or {}).get("status", {}).get("conditions") or [] if c["type"] == name), {})


def holds(obj: Obj | None, name: str) -> bool:
    return condition_of(obj, name).get("status") == "True"


def stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


class ApiError(Fault):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self) -> None:
        configuration = client.Configuration()
        try:
            config.load_incluster_config(configuration)
        except config.ConfigException:
            config.load_kube_config(client_configuration=configuration)
        configuration.connection_pool_maxsize = THREADS
        self._client = client.ApiClient(configuration)

    def list(self, kind: str, namespace: str = "", selector: str = "") -> Iterator[Obj]:
        query = {"limit": str(PAGE), "labelSelector": selector, "continue": ""}
        while True:
            page = self._request("GET", Key(kind, namespace, ""), query)
            yield from (item | {"kind": kind, "apiVersion": page["apiVersion"]} for item in page["items"])
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def apply(self, obj: Obj, subresource: str = "") -> Obj:
        query = {"fieldManager": MANAGER, "force": "true"}
        return self._request("PATCH", key_of(obj), query, obj, "application/apply-patch+yaml", subresource)

    def replace_field(self, observed: Obj, path: str, value: Any) -> Obj:
        """For what an apply cannot do: remove what someone else has added. It fails if the object has changed."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": observed["metadata"]["resourceVersion"]},
            {"op": "add", "path": path, "value": value},
        ]
        return self._request("PATCH", key_of(observed), {"fieldManager": MANAGER}, patch, "application/json-patch+json")

    def create(self, obj: Obj) -> Obj:
        return self._request("POST", key_of(obj)._replace(name=""), {"fieldManager": MANAGER}, obj)

    def delete(self, observed: Obj) -> Obj:
        """The object if it lingers, or else a Status. A namesake that was made since is left alone."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": observed["metadata"]["uid"]}}
        return self._request("DELETE", key_of(observed), {}, options)

    def _request(
        self,
        method: str,
        key: Key,
        query: dict[str, str],
        body: Any = None,
        content_type: str = "application/json",
        subresource: str = "",
    ) -> Obj:
        if method != "GET":
            metrics.WRITES.labels(key.kind).inc()
        version, plural = RESOURCES[key.kind]
        within = key.namespace and f"namespaces/{key.namespace}"
        parts = ("apis" if "/" in version else "api", version, within, plural, key.name, subresource)
        _, url, headers, _, _ = self._client.param_serialize(
            method,
            "/" + "/".join(filter(None, parts)),
            query_params=list(query.items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        try:
            response = self._client.call_api(method, url, headers, body, _request_timeout=(10, 60))
            text = response.read().decode()
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            raise ApiError(0, f"the API server did not answer: {error}") from None
        if response.status >= 300:
            message = json.loads(text).get("message", text) if text.startswith("{") else f"{key}: {text.strip()}"
            raise ApiError(response.status, message)
        answer: Obj = json.loads(text)
        return answer
