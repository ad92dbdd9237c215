# A server for a team. `make .env` generates its secrets. See docs/guides/deploy.md.
x-hpo-web: &hpo-web
  build:
    context: .
    args:
      EXTRAS: ${HPO_WEB_EXTRAS:-boosting,s3}
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://hpo:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/hpo
    HPO_WEB_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
    HPO_WEB_SECRET_KEY: ${HPO_WEB_SECRET_KEY:?run make .env}
    HPO_WEB_LOG_FORMAT: ${HPO_WEB_LOG_FORMAT:-json}
    HPO_WEB_LOG_LEVEL: ${HPO_WEB_LOG_LEVEL:-INFO}
  volumes:
    - files:/data
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  migrate:
    <<: *hpo-web
    command: [hpo-web, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *hpo-web
    command: [hpo-web, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${HPO_WEB_LISTEN:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, hpo-web, health, --port, "8000"]
      start_period: 30s

  worker: &worker
    <<: *hpo-web
    command: [hpo-web, worker]
    healthcheck:
      test: [CMD, hpo-web, health]
      interval: 1m
      start_period: 30s

  # Started by COMPOSE_PROFILES=gpu in .env. The host needs the NVIDIA Container Toolkit.
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [hpo-web, worker, --workers, "1", --queues, "gpu,neural"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["${HPO_WEB_GPU:-0}"]
              capabilities: [gpu]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hpo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    command: [postgres, -c, max_connections=300]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, hpo]
      interval: 5s

  # Redis needs no volume: it holds only wake-up messages, which the workers resend if they are lost.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  database:
  files:
