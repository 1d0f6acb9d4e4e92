# The whole stack on one machine. docs/operations.md has the steps.
name: recon

x-recon: &recon
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 1m
  # The variables that recon.toml names.
  env_file:
    - path: recon.env
      required: false
  environment:
    RECON_DATABASE_URL: postgresql://recon:${POSTGRES_PASSWORD:?set it in .env}@postgres/recon
    RECON_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    RECON_WORKERS: ${RECON_WORKERS:-3}
  volumes:
    - workspace:/workspace
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: recon
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, which the server opens only when it has finished setting itself up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, recon]
      interval: 5s
      retries: 12

  # It keeps nothing: a run that it loses is tried again.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  # The UI and the daemon. The UI has no login, so it is published on loopback only.
  dagster:
    <<: *recon
    command: [up, --host, 0.0.0.0, --no-serve]
    ports:
      - 127.0.0.1:3000:3000

  worker:
    <<: *recon
    command: [worker]
    deploy:
      replicas: ${RECON_WORKERS:-3}

  # Plain HTTP. Put a proxy with TLS in front of it.
  serve:
    <<: *recon
    command: [serve, --host, 0.0.0.0]
    ports:
      - ${RECON_SERVE_ADDRESS:-127.0.0.1}:8300:8300

volumes:
  postgres:
  workspace:
