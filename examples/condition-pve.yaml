# Primary Veladrin Excess, an invented condition, from synthetic claims to suggestions.
apiVersion: prism.health/v1alpha1
kind: Ensemble
metadata: {name: main}
spec:
  pools: 5
  claims:
    synthetic: {world: pve, patientsPerPool: 1000}
  model: {base: tiny}
  reserveShare: 0.1 # patients outside every pool, on whom a consensus bar can be certified
---
apiVersion: prism.health/v1alpha1
kind: Condition
metadata: {name: pve}
spec:
  ensemble: main
  test: [CPT-82197]
  early: [ATC-C03DZ01]
  late: [CPT-90941]
---
apiVersion: prism.health/v1alpha1
kind: ScreeningRun
metadata: {name: evaluation}
spec: {condition: pve, mode: Evaluate}
---
apiVersion: prism.health/v1alpha1
kind: ScreeningRun
metadata: {name: members}
spec:
  condition: pve
  mode: Screen
  claims:
    synthetic: {world: pve, patientsPerPool: 200, seed: 100} # people that no pool has seen
  minAgreement: 0.75
