# Prometheus rules for /metrics, scraped as the job "recon". docs/operations.md says what to do for each.
groups:
  - name: recon
    rules:
      - alert: ReconDown
        expr: up{job="recon"} == 0 or absent(up{job="recon"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Recon's metrics cannot be read, so no other rule can fire.
      - alert: ReconCheckFailing
        expr: recon_check_failing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The health check {{ $labels.check }} fails."
      - alert: ReconIncomplete
        expr: recon_completeness_ratio < 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} has matched {{ $value | humanizePercentage }} of its due days."
      - alert: ReconCheckpointOld
        expr: recon_checkpoint_age_seconds > 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} has had no page for {{ $value | humanizeDuration }}."
      - alert: ReconDifferenceRateHigh
        expr: recon_difference_ratio > 0.001 and recon_differences >= 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the rows of {{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} differ."
      - alert: ReconDifferenceOld
        expr: recon_difference_age_seconds > 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} has an open difference from {{ $value | humanizeDuration }} ago."
      - alert: ReconActionStuck
        expr: recon_actions{state="stuck"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} actions of {{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} have no outcome."
      - alert: ReconActionUnanswered
        expr: recon_actions{state=~"requested|sent"} > 0
        for: 3d
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.merchant }}/{{ $labels.channel }}/{{ $labels.currency }} has had {{ $labels.state }} actions for three days."
      - alert: ReconRunSlow
        expr: max(recon_run_seconds) > 3600
        labels: { severity: warning }
        annotations:
          summary: "A run has taken {{ $value | humanizeDuration }}."
      - alert: ReconMessagesUndelivered
        expr: recon_undelivered_messages > 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} messages wait for a {{ $labels.destination }} destination."
