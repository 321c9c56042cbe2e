"""What the API server refuses: of people by the definitions, and of the operator by RBAC and the admission rules."""

import pytest
import yaml

from prism_core.resources.base import API_VERSION
from prism_core.resources.crds import KINDS
from prism_core.resources.derived import pools_of, primary_training, steering_adapter
from prism_core.resources.loading import load
from prism_operator.objects.derived import derived
from rig.control_plane import Refused
from rig.installation import OPERATOR
from rig.processes import until
from support import PVE, ROOT, resource

EXAMPLE = ROOT / "examples/condition-pve.yaml"
DRY = "dryRun=All"
S3 = {"uri": "s3://claims/extracts"}


def test_the_example_applies_unchanged_and_every_field_is_explained(installation):
    assert installation.kubectl("apply", "--dry-run=server", "-f", EXAMPLE).count("created") == 4
    assert "How many disjoint pools" in installation.kubectl("explain", "ens.spec.pools")

    def unexplained(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if "description" not in field and name not in ("apiVersion", "kind", "metadata"):
                yield f"{path}.{name}"
            yield from unexplained(field, f"{path}.{name}")

    for kind in KINDS:
        [version] = yaml.safe_load((ROOT / f"crds/{kind.plural}.yaml").read_text())["spec"]["versions"]
        assert not list(unexplained(version["schema"]["openAPIV3Schema"], kind.name))


@pytest.mark.parametrize(
    ("obj", "advice"),
    [
        (resource("Ensemble", "a", pools=3, claims={"uri": "./claims"}), "prism upload PATH"),
        (resource("Ensemble", "a", pools=3, claims=S3, model={"base": "/models/llama"}), "prism upload PATH"),
        (resource("Ensemble", "a", pools=3, claims={}), "exactly one of uri and synthetic"),
        (resource("Ensemble", "a", pools=3, claims=S3 | {"mapping": {"columns": {"sex": "SEX"}}}), "Unsupported value"),
        (resource("Ensemble", "a", pools=1001, claims=S3), "less than or equal to 1000"),
        (resource("Ensemble", "a", pools=3, claims=S3, consent={"exclusions": "list.csv"}), "prism upload PATH"),
        (resource("Ensemble", "a", pools=3, claims=S3, consent={"exclusions": "s3://a/b", "batchDays": 30}), "less"),
        (resource("Ensemble", "a", pools=3, claims=S3, provenance=["machine"]), "Unsupported value"),
        (resource("Ensemble", "a.b", pools=3, claims=S3), "at most 40 lower-case"),
        (resource("Ensemble", "a" * 41, pools=3, claims=S3), "at most 40 lower-case"),
        (resource("Condition", "a", ensemble="a", **PVE | {"test": ["82197"]}), "should match"),
        (resource("ScreeningRun", "a", condition="a", mode="Screen"), "minAgreement has no default"),
        (resource("ScreeningRun", "a", condition="a", mode="Screen", minAgreement=0), "greater than 0"),
        (resource("ScreeningRun", "a", condition="a", mode="Evaluate", claims=S3), "remove claims"),
        (resource("ScreeningRun", "a", condition="a", mode="Screen", minAgreement=1, claims={"uri": "x"}), "upload"),
    ],
)
def test_a_bad_manifest_is_refused_with_advice(installation, obj, advice):
    with pytest.raises(Refused, match=advice):
        installation.create(obj, query=DRY)


def test_a_derived_resource_cannot_point_at_another_pool(installation):
    resources = load([EXAMPLE])
    ensemble, condition = resources.ensembles["main"], resources.conditions["pve"]
    own, other = pools_of(ensemble)[:2]
    owner = {"apiVersion": API_VERSION, "kind": "Ensemble", "metadata": {"name": "main", "uid": "0"}}
    installation.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": own.spec.namespace}})
    for make in (lambda p: p, lambda p: primary_training(ensemble, p), lambda p: steering_adapter(condition, p)):
        installation.create(right := derived(make(own), owner), query=DRY)
        with pytest.raises(Refused, match="cannot be pointed at another pool"):
            installation.create(right | {"spec": derived(make(other), owner)["spec"]}, query=DRY)
    installation.delete("Namespace", own.spec.namespace)


def test_the_operator_can_write_only_in_its_own_namespaces(scene):
    cluster = scene.cluster
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": scene.intake}})
    scene.ensemble(pools=1)
    pool = scene.namespace(0, 1)
    binding = until(lambda: cluster.get("RoleBinding", "prism-worker", pool))

    def as_operator(obj, namespace=None, name="trial", **fields):
        metadata = {"name": name, "labels": obj["metadata"].get("labels", {})}
        cluster.create(obj | fields | {"metadata": metadata | {"namespace": namespace}}, user=OPERATOR, query=DRY)

    as_operator(binding, pool)
    with pytest.raises(Refused, match="only in PRISM's namespaces"):
        as_operator(binding, "default")
    with pytest.raises(Refused, match="only to itself"):
        as_operator(binding, pool, subjects=[{"kind": "User", "name": "someone"}])
    with pytest.raises(Refused, match="only prism- namespaces"):
        as_operator(cluster.get("Namespace", pool))
    with pytest.raises(Refused, match="forbidden"):
        as_operator({"apiVersion": "v1", "kind": "Secret", "metadata": {}}, "default")
    with pytest.raises(Refused, match="forbidden"):
        cluster.call("GET", "Secret", user=OPERATOR)
    with pytest.raises(Refused, match="spec that people own"):
        cluster.call("PATCH", "Ensemble", scene.name, body={"spec": {"pools": 2}}, user=OPERATOR)

    scene.reaches("Ensemble", "WriteRefused", "may not take over one that it did not make")
    assert not cluster.list("Job", scene.intake)


@pytest.mark.parametrize(
    ("field", "uri", "advice"),
    [
        ("claims", "s3://other/claims", "store.sources"),
        ("claims", "s3://claims/extracts-of-others", "store.sources"),
        ("claims", "s3://claims/extracts/*", "name one folder"),
        ("model", "{store}/pools/main/p5/0/primary/0123456789abcdef", "overlaps PRISM's own store"),
        ("model", "{store}/uploads/../pools", "name one folder"),
    ],
)
def test_a_source_cannot_be_used_to_reach_a_pool(scene, field, uri, advice):
    scene.ensemble(**{field: {"uri" if field == "claims" else "base": uri.format(store=scene.cluster.uri)}})
    scene.reaches("Ensemble", "InvalidSpec", advice)
    assert not scene.objects("Job")
