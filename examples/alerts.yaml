# Prometheus alert rules for a fleet whose nodes are scraped by the job "reckon".
groups:
- name: reckon
  rules:
  - alert: ReckonDown
    expr: up{job="reckon"} == 0
    for: 15m
    annotations:
      summary: "reckon on {{ $labels.instance }} does not answer"
  - alert: ReckonOutOfSync
    expr: reckon_app_sync_status{status="OutOfSync"} == 1
    for: 30m
    annotations:
      summary: "{{ $labels.app }} on {{ $labels.instance }} differs from git; see 'reckon diff'"
  - alert: ReckonUnhealthy
    expr: sum without (status) (reckon_app_health_status{status=~"Degraded|Missing|Unknown"}) > 0
    for: 10m
    annotations:
      summary: "{{ $labels.app }} on {{ $labels.instance }} is not working; see 'reckon status'"
  # Raise the limit for sites whose link comes and goes.
  - alert: ReckonStale
    expr: reckon_app_reconciled_age_seconds > 6 * 3600
    annotations:
      summary: "{{ $labels.app }} on {{ $labels.instance }} has not been compared with git for {{ $value | humanizeDuration }}"
  - alert: ReckonNeedsAnOperator
    expr: >-
      reckon_app_condition{
        type=~"PruneHeld|TargetChanged|InvalidSpecError|SyncError|SyncStuck|DeletionError|HealBackoff|RolledBack|RollbackHeld"
      } == 1
    for: 15m
    annotations:
      summary: "{{ $labels.app }} on {{ $labels.instance }} has the condition {{ $labels.type }}"
  - alert: ReckonDriftKeepsComing
    expr: sum without (type) (increase(reckon_app_drift_total[1h])) > 10
    annotations:
      summary: "{{ $labels.app }} on {{ $labels.instance }} is often changed by hand; see 'reckon drift'"
