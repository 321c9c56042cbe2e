groups:
  - name: prism
    rules:
      # These two look back over a window, so that the gaps of a pod that keeps restarting do not reset them.
      - alert: PrismOperatorAbsent
        expr: absent_over_time(prism_last_reconcile_timestamp_seconds[10m])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The PRISM operator has not been scraped for 15 minutes.
          description: >-
            No step starts, and running steps fail when their credentials expire.
            See `kubectl describe pod -n RELEASE_NAMESPACE -l app.kubernetes.io/name=prism-operator`.
            If the pod is well, check that Prometheus selects its PodMonitor (the chart's monitoring.labels).
      - alert: PrismOperatorStalled
        expr: time() - max(max_over_time(prism_last_reconcile_timestamp_seconds[10m])) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The PRISM operator is up, and has not finished a pass for 15 minutes.
          description: >-
            No step starts, and statuses are out of date. Look for "pass failed" in
            `kubectl logs -n RELEASE_NAMESPACE deploy/prism-operator`, and check that it can reach the API server.
      - alert: PrismStoreDown
        # The gauge is also 0 until a first pass has finished.
        expr: max(prism_store_up and prism_last_reconcile_timestamp_seconds > 0) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: PRISM's store does not answer.
          description: >-
            All work waits, and goes on by itself when the store is back. `kubectl get ens` gives the store's error.
            Check the store and the operator's credentials, or for the embedded store,
            `kubectl describe pod -n RELEASE_NAMESPACE -l app.kubernetes.io/name=prism-store`.
      - alert: PrismPoolNotIsolated
        expr: sum by (reason) (prism_resources{kind="Pool", reason=~"StoreNotIsolated|NetworkNotIsolated"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of PRISM's Pools failed the isolation probe ({{ $labels.reason }})."
          description: >-
            Nothing runs in them. `kubectl get ppool` says what the probe could do. Make the store enforce session
            policies, or the network plugin enforce NetworkPolicy. The probe is repeated every five minutes.
      - alert: PrismErasureOverdue
        expr: sum(prism_resources{kind="Ensemble", reason="ErasureOverdue"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: People on an exclusion list have not been erased by their deadline.
          description: >-
            Their rows, and the models that learned from them, are still in the store. `kubectl get ens` gives the
            cause. The erasure ends by itself once that is removed.
      - alert: PrismResourceStalled
        # A child's trouble shows in its parent, unless minPools allows it. The reasons left out have their own alerts.
        expr: >-
          sum by (kind, reason) (prism_resources{kind=~"Ensemble|Condition|ScreeningRun", state="Stalled",
          reason!~"StoreUnavailable|StoreNotIsolated|NetworkNotIsolated|ErasureOverdue"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A PRISM {{ $labels.kind }} needs a person ({{ $labels.reason }})."
          description: >-
            `kubectl get prism -A` gives the cause. A ScreeningRun that has failed never runs again, and its members
            were not screened: remove the cause, add a run under a new name, and delete the failed one.
      - alert: PrismWorkNotStarting
        expr: >-
          sum by (reason) (prism_resources{state="Reconciling",
          reason=~"NoGPUFree|Unschedulable|NoDecoy|NoEnsemble|NoCondition"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "PRISM's work has waited for two hours ({{ $labels.reason }})."
          description: >-
            `kubectl get prism -A` says what for. Add nodes, lower the requests under the Ensemble's scheduling, or
            set the chart's gpus.limit to the GPUs that you have. For NoEnsemble or NoCondition, correct the name.
            For NoDecoy, see `kubectl describe pod -n RELEASE_NAMESPACE -l app.kubernetes.io/name=prism-decoy`.
      - alert: PrismWritesFailing
        # One write that keeps failing is tried ten times in five minutes. A lost race now and then is normal.
        expr: sum(increase(prism_write_errors_total[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The PRISM operator's writes keep failing.
          description: >-
            Look for "write failed" in `kubectl logs -n RELEASE_NAMESPACE deploy/prism-operator`. Check for a quota
            or an admission policy that refuses it, and that it may assume the step role and write to the store.
