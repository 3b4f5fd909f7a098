# Prometheus rules for the metrics of `slipway worker`.
groups:
  - name: slipway
    rules:
      - alert: SlipwayWorkerDown
        expr: absent(slipway_worker_healthy == 1)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'No Slipway worker is healthy.'
          description: 'Nothing takes backups or renews certificates. Read the log of the worker.'
      - alert: SlipwayClusterDown
        expr: max by (cluster) (slipway_cluster_health{health="down"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Cluster {{ $labels.cluster }} is down.'
          description: 'Run slipway status.'
      - alert: SlipwayClusterUnwell
        expr: max by (cluster) (slipway_cluster_health{health=~"degraded|unknown"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Cluster {{ $labels.cluster }} is degraded, or cannot be seen.'
          description: 'Run slipway status.'
      - alert: SlipwayClusterUnchecked
        expr: min by (cluster) (slipway_cluster_checked_age_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Cluster {{ $labels.cluster }} has not been looked at for an hour.'
          description: 'Its other metrics are out of date. Read the log of the worker.'
      - alert: SlipwayOperationParked
        expr: max by (cluster) (slipway_operation_state{state="parked"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'An operation on cluster {{ $labels.cluster }} is parked.'
          description: 'Run slipway status, mend the cause, and run slipway retry.'
      - alert: SlipwayRolloutParked
        expr: max by (fleet) (slipway_rollout_state{state="parked"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'The rollout of fleet {{ $labels.fleet }} is parked.'
          description: 'Run slipway status with the file of the fleet.'
      - alert: SlipwayCertificateExpiring
        expr: min by (cluster) (slipway_certificate_expiry_timestamp_seconds{kind="other"}) - time() < 21 * 86400
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: 'A certificate of cluster {{ $labels.cluster }} expires within 21 days.'
          description: 'Run slipway certs renew.'
      - alert: SlipwayCaExpiring
        expr: min by (cluster) (slipway_certificate_expiry_timestamp_seconds{kind="authority"}) - time() < 365 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'A CA of cluster {{ $labels.cluster }} expires within a year.'
          description: 'Run slipway certs rotate ca.'
      - alert: SlipwayBackupOverdue
        expr: max by (cluster) (slipway_backup_overdue) == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: 'A backup of cluster {{ $labels.cluster }} is overdue.'
          description: 'Run slipway backup, which says what is wrong.'
      - alert: SlipwayDrift
        expr: max by (cluster) (slipway_drift) == 1
        for: 6h
        labels: { severity: info }
        annotations:
          summary: 'Cluster {{ $labels.cluster }} differs from its file.'
          description: 'Run slipway plan.'
