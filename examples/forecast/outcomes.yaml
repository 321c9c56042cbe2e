manifest: ensemble.yaml
outcomes:
  - name: breathing
    codes: [ICD-J44.1, ICD-J96]
    recurring: true
    topic: your breathing
  - name: kidneys
    codes: [ICD-N17]
    withinDays: [90, 365]
    recurring: true
    topic: kidney health
  - name: fracture
    codes: [ICD-S72]
    withinDays: [365]
    topic: bone strength and balance
sampling: {minFutures: 4, maxFutures: 8, maxError: 0.12} # fewer than the defaults, to take minutes on one core
