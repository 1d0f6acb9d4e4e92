telemetry:
  enabled: false

# Dagster's events can quote a cell. They are stored for the UI, and not printed among the logs.
python_logs:
  python_log_level: CRITICAL

nux:
  enabled: false

retention:
  sensor:
    purge_after_days:
      skipped: 1

# For a run whose process was lost. One that failed by itself would only fail again.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

run_queue:
  dequeue_interval_seconds: 1
  # A large day uses every core, and up to 4 GB. The third run is for the desk, or a bill during a backfill.
  max_concurrent_runs: 3
  tag_concurrency_limits:
    - { key: dagster/backfill, limit: 2 }
    - { key: dagster/sensor_name, limit: 2 }
