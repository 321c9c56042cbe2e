# PVE planted in a few hundred real-format histories. First:
#   prism synth --background PATH/TO/DE-SYNPUF --out examples/planted
apiVersion: prism.health/v1alpha1
kind: Ensemble
metadata: {name: desynpuf}
spec:
  pools: 3
  claims: {uri: ./planted}
---
apiVersion: prism.health/v1alpha1
kind: Condition
metadata: {name: pve}
spec:
  ensemble: desynpuf
  test: [CPT-82197]
  early: [ATC-C03DZ01]
  late: [CPT-90941]
  # A pool of 150 people has about 30 in its gate slice: too few for the default gate.
  gate: {minCases: 5, minControls: 3, minFireRate: 0.75, maxFalseRate: 0.1}
---
apiVersion: prism.health/v1alpha1
kind: ScreeningRun
metadata: {name: evaluation}
spec: {condition: pve, mode: Evaluate}
---
apiVersion: prism.health/v1alpha1
kind: ScreeningRun
metadata: {name: members}
spec: {condition: pve, mode: Screen, minAgreement: 1}
