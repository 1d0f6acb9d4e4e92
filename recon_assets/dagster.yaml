telemetry:
  enabled: false

nux:
  enabled: false

# A large day uses every core, and up to 2 GB.
concurrency:
  runs:
    max_concurrent_runs: 2

retention:
  sensor:
    purge_after_days:
      skipped: 1
