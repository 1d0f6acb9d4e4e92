event_log_storage:
  module: recon_assets.event_log
  class: PostgresLog
  config: &database
    # Recon sets this variable: RECON_DATABASE_URL, with the schema `dagster`.
    postgres_url: { env: DAGSTER_DATABASE_URL }

run_storage:
  module: recon_assets.event_log
  class: PostgresRuns
  config: *database

schedule_storage:
  module: dagster_postgres
  class: PostgresScheduleStorage
  config: *database
