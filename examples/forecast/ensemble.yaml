# One pool, and no Condition: a forecast needs only a primary.
apiVersion: prism.health/v1alpha1
kind: Ensemble
metadata: {name: risks}
spec:
  pools: 1
  claims:
    synthetic: {world: risks, patientsPerPool: 7000}
  reserveRegion: mountains # a forecast is released only if it holds there
  gateShare: 0.35 # the primary never trains on these, so it is calibrated on them
  training: {epochs: 3}
