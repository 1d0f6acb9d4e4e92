event_log_storage:
  module: recon_assets.event_log
  class: SqliteLog
  config:
    base_dir: { env: DAGSTER_HOME }
