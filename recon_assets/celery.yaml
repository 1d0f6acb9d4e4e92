run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: { env: RECON_BROKER_URL }
    backend: { env: RECON_BROKER_URL }

run_coordinator:
  module: recon_assets.run_queue
  class: WorkersQueue
  config:
    dequeue_interval_seconds: 1
    max_concurrent_runs: { env: RECON_WORKERS }
