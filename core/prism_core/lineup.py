"""Pinning a Condition's models, so that a run can find them again after every spec has moved on."""

from collections.abc import Mapping
from posixpath import dirname
from typing import Any

from prism_core import zones
from prism_core.errors import Breach
from prism_core.gate import GateCounts, passes
from prism_core.manifests import Manifest
from prism_core.planner import Steered, split, split_of
from prism_core.resources.condition import Condition, ConditionSpec
from prism_core.resources.derived import partition_of, pools_in
from prism_core.resources.ensemble import Ensemble
from prism_core.resources.status import Lineup


def pin(ensemble: Ensemble, condition: Condition, snapshot: Manifest, steered: list[Steered]) -> Lineup:
    return Lineup(
        ensemble=ensemble.metadata.name,
        partition=partition_of(ensemble),
        snapshot=snapshot.folder,
        gate_share=ensemble.spec.gate_share,
        reserve_share=ensemble.spec.reserve_share,
        reserve_region=ensemble.spec.reserve_region,
        provenance=split_of(ensemble, snapshot).get("provenance"),
        erasure=snapshot.params.get("erasure"),
        gate=condition.spec.gate,
        max_unmapped_drugs=condition.spec.max_unmapped_drugs,
        passed=sum(pool.passed for pool in steered),
        gates=[pool.gate.id for pool in steered],
    )


def split_in(lineup: Lineup) -> dict[str, Any]:
    return split(len(lineup.gates), lineup.gate_share, lineup.reserve_share, lineup.reserve_region, lineup.provenance)


def recall(lineup: Lineup, manifests: Mapping[str, Manifest]) -> tuple[Manifest, ConditionSpec, list[Steered]]:
    """The snapshot, the Condition and each pool's models, as they were when pinned."""

    def find(folders: list[str]) -> list[Manifest]:
        # All are asked for before any is missed, so that a caller who fetches on demand can do so at once.
        found = [manifests.get(folder) for folder in folders]
        if None in found:
            raise Breach(f"{folders[found.index(None)]} is pinned, and is no longer in the store")
        return [manifest for manifest in found if manifest]

    pools = [pool.spec.path for pool in pools_in(lineup.ensemble, lineup.partition)]
    folders = [f"{zones.pool_prefix(pool)}gate/{step}/" for pool, step in zip(pools, lineup.gates, strict=True)]
    snapshot, *gates = find([lineup.snapshot, *folders])
    models = find([_input(gate, kind) for gate in gates for kind in ("primary", "adapter")])
    steered = []
    for index, (gate, primary, adapter) in enumerate(zip(gates, models[::2], models[1::2], strict=True)):
        passed = passes(GateCounts(cases=gate.facts["cases"], controls=gate.facts["controls"]), lineup.gate)
        steered.append(Steered(pools[index], index, primary, adapter, gate, adapter.params["try"], passed))
    condition = ConditionSpec(
        **gates[0].params["definition"],
        ensemble=lineup.ensemble,
        budget_rows=gates[0].params["budgetRows"],
        gate=lineup.gate,
        max_unmapped_drugs=lineup.max_unmapped_drugs,
    )
    return snapshot, condition, steered


def _input(gate: Manifest, kind: str) -> str:
    under = f"{dirname(dirname(dirname(gate.folder)))}/{kind}/"
    for key in gate.inputs:
        if key.startswith(under):
            return f"{dirname(key)}/"
    raise Breach(f"{gate.folder} was not made from a {kind} of its own pool; run `prism audit`")
