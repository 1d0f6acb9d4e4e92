# Recon sets this variable: RECON_DATABASE_URL, with the schema `dagster`.
storage:
  postgres:
    postgres_url: { env: DAGSTER_DATABASE_URL }
