"""The alerts under Prometheus's own evaluator, and the names in them against the running operator."""

import json
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from rig.installation import CHART
from rig.processes import until
from support import ROOT, require

LAST_PASS, STORE_UP = "prism_last_reconcile_timestamp_seconds", "prism_store_up"
ERRORS = "prism_write_errors_total"
WELL = {LAST_PASS: "1+60x130", STORE_UP: "1x130", ERRORS: "0x130"}


def resources(kind, state, reason):
    return {f'prism_resources{{kind="{kind}", state="{state}", reason="{reason}"}}': "1x130"}


# What differs from WELL, at a sample a minute; the minute to look at; and every alert that fires then.
STORIES = {
    "all is well": (resources("Ensemble", "Reconciling", "Training"), 125, []),
    "a restart": ({LAST_PASS: "1+60x9 stale _x3 0 900+60x20", STORE_UP: "1x9 stale _x3 0 1x20"}, 17, []),
    "a new installation": (dict.fromkeys(WELL, "_x10"), 4, []),
    "no operator": (dict.fromkeys(WELL, "1 stale"), 17, ["PrismOperatorAbsent"]),
    "passes that stop": ({LAST_PASS: "1x30"}, 17, ["PrismOperatorStalled"]),
    "a crash loop": (dict.fromkeys(WELL, "0 0 stale _ " * 8), 18, ["PrismOperatorStalled"]),
    "no first pass": (dict.fromkeys(WELL, "0x30"), 17, ["PrismOperatorStalled"]),
    "a store that blinks": ({STORE_UP: "1 0x4 1x20"}, 5, []),
    "no store": ({STORE_UP: "0x30"} | resources("Ensemble", "Stalled", "StoreUnavailable"), 20, ["PrismStoreDown"]),
    "a leaky store": (
        resources("Pool", "Stalled", "StoreNotIsolated") | resources("Ensemble", "Stalled", "StoreNotIsolated"),
        20,
        ["PrismPoolNotIsolated"],
    ),
    "an open network": (resources("Pool", "Stalled", "NetworkNotIsolated"), 6, ["PrismPoolNotIsolated"]),
    "an open network that is accepted": (resources("Pool", "Ready", "NetworkNotEnforced"), 20, []),
    "a missed deadline": (resources("Ensemble", "Stalled", "ErasureOverdue"), 20, ["PrismErasureOverdue"]),
    "a failed run": (resources("ScreeningRun", "Stalled", "StepFailed"), 16, ["PrismResourceStalled"]),
    "a failed gate that minPools allows": (resources("SteeringAdapter", "Stalled", "GateFailed"), 20, []),
    "a suspension": (resources("Ensemble", "Suspended", "Suspended"), 125, []),
    "an hour without a GPU": (resources("PrimaryTraining", "Reconciling", "NoGPUFree"), 60, []),
    "two hours without": (resources("PrimaryTraining", "Reconciling", "NoGPUFree"), 125, ["PrismWorkNotStarting"]),
    "a turn in the queue": (resources("PrimaryTraining", "Reconciling", "Queued"), 125, []),
    "a lost race now and then": ({ERRORS: " ".join(str(minute // 2) for minute in range(30))}, 25, []),
    "one write that keeps failing": ({ERRORS: "0+2x30"}, 25, ["PrismWritesFailing"]),
}


@pytest.fixture(scope="module")
def rendered():
    require("helm")
    switches = "monitoring.podMonitor=true,monitoring.rules=true,monitoring.dashboard=true,monitoring.labels.release=a"
    command = ["helm", "template", "prism", CHART, "-n", "elsewhere", "--set", f"{switches},crds.install=false"]
    objects = filter(None, yaml.safe_load_all(subprocess.check_output(command)))
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


@pytest.fixture(scope="module")
def alerts(rendered):
    [group] = rendered["PrometheusRule", "prism"]["spec"]["groups"]
    return group["rules"]


@pytest.fixture(scope="module")
def queries(rendered):
    dashboard = json.loads(rendered["ConfigMap", "prism-dashboard"]["data"]["prism.json"])
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def promtool(folder, *arguments, **files):
    require("promtool")
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    done = subprocess.run(["promtool", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_pod_monitor_finds_the_operators_port_and_all_three_carry_the_labels(rendered):
    monitor, pod = (
        rendered["PodMonitor", "prism-operator"],
        rendered["Deployment", "prism-operator"]["spec"]["template"],
    )
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    assert {"name": endpoint["port"], "containerPort": 9090} in pod["spec"]["containers"][0]["ports"]

    dashboard = rendered["ConfigMap", "prism-dashboard"]
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    for obj in (monitor, dashboard, rendered["PrometheusRule", "prism"]):
        assert (obj["metadata"]["namespace"], obj["metadata"]["labels"]["release"]) == ("elsewhere", "a")


def test_every_alert_gives_a_command_for_the_releases_namespace(alerts):
    advice = [alert["annotations"]["description"] for alert in alerts]
    assert all("`kubectl " in text for text in advice)
    assert set(re.findall(r" -n (\S+)", " ".join(advice))) == {"elsewhere"}


def test_prometheus_accepts_every_alert_and_every_panels_query(alerts, queries, tmp_path):
    panels = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    promtool(tmp_path, "check", "rules", "rules", rules={"groups": [{"name": "all", "rules": alerts + panels}]})


def test_each_trouble_fires_its_own_alert_and_no_other(alerts, tmp_path):
    def case(name, changes, minute, firing):
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "name": name,
            "interval": "1m",
            "input_series": [{"series": key, "values": values.strip()} for key, values in (WELL | changes).items()],
            "promql_expr_test": [{"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}],
        }

    assert {name for *_, firing in STORIES.values() for name in firing} == {alert["alert"] for alert in alerts}
    cases = {"rule_files": ["rules"], "tests": [case(name, *story) for name, story in STORIES.items()]}
    promtool(tmp_path, "test", "rules", "cases", cases=cases, rules={"groups": [{"name": "all", "rules": alerts}]})


def test_the_operator_serves_every_metric_that_an_alert_or_a_panel_names(alerts, queries, scene):
    scene.run()
    until(lambda: scene.cluster.metric('prism_resources{kind="ScreeningRun",reason="NoCondition",state="Reconciling"}'))
    page = scene.cluster.http("PRISM_METRICS_PORT", "/metrics").data.decode()
    served = {sample.name for family in text_string_to_metric_families(page) for sample in family.samples}
    served |= set(re.findall(r"# TYPE (\w+) (?:gauge|counter)", page))  # one with labels may have no sample yet
    named = set(re.findall(r"prism_\w+", " ".join([*queries, *(alert["expr"] for alert in alerts)])))
    assert named
    assert named <= served


def test_every_reason_that_an_alert_or_a_panel_selects_is_one_that_the_operator_gives(alerts, queries):
    source = "".join(path.read_text() for path in (ROOT / "operator").rglob("*.py"))
    selected = re.findall(r'reason[=!~]+"([^"]+)"', " ".join([*queries, *(alert["expr"] for alert in alerts)]))
    assert selected
    assert not [reason for reason in "|".join(selected).split("|") if f'"{reason}"' not in source]
