# Prometheus alert rules. `poolshift-coordinator --deploy` and a rollout write this file again.
groups:
  - name: poolshift
    rules:
      - alert: PoolshiftMoveNeedsAttention
        expr: poolshift_moves{state="needs-attention"} > 0
        labels: {severity: critical}
        annotations:
          summary: A move needs attention. `poolshift list` names it, and `show` has the remedy.
      - alert: PoolshiftGuestSuspended
        expr: poolshift_guest_suspended_seconds > 15
        labels: {severity: critical}
        annotations:
          summary: A cutover has held a guest on {{ $labels.host }} too long. Check its agent and libvirtd.
      - alert: PoolshiftCriticalFindings
        expr: poolshift_findings{severity="critical"} > 0
        labels: {severity: critical}
        annotations:
          summary: A guest would not survive a reboot on the right data. Run `poolshift verify`.
      - alert: PoolshiftNoLeader
        expr: max(poolshift_leader) == 0 or absent(poolshift_leader)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads. See their logs and `ceph status`.
      - alert: PoolshiftAgentOffline
        expr: poolshift_members_offline{role="agent"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent is offline, and the moves of its disks wait. Run `poolshift doctor`.
      - alert: PoolshiftCertificateExpiring
        expr: poolshift_certificate_remaining_seconds < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A member's certificate has not been renewed. Run `poolshift doctor`.
