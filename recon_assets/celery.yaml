run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: { env: RECON_BROKER_URL }
    backend: { env: RECON_BROKER_URL }
