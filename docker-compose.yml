# scripts/make-env && docker compose up --build
# docs/guides/deploy.md has the rest.
name: compilewatch

x-unprivileged: &unprivileged
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lasting: &lasting
  restart: unless-stopped
  logging:
    driver: local # It rotates its files, which the default driver does not.

x-fleet: &fleet
  COMPILEWATCH_FLEET__BROKER: redis://:${REDIS_PASSWORD:?run scripts/make-env}@redis:6379/0
  COMPILEWATCH_FLEET__TOKEN: ${WORKER_TOKEN:?run scripts/make-env}
  COMPILEWATCH_OPERATIONS__LOG_FORMAT: ${LOG_FORMAT:-json}

x-database: &database
  COMPILEWATCH_DATABASE: postgresql://compilewatch:${POSTGRES_PASSWORD:?run scripts/make-env}@postgres:5432/compilewatch

# Workers run strangers' code, so they get neither the database's network nor its password.
x-worker: &worker
  <<: [*unprivileged, *lasting]
  environment:
    <<: *fleet
    COMPILEWATCH_FLEET__SERVER: http://server:8000
  env_file: [{ path: worker.env, required: false }]
  networks: [default, broker]
  stop_grace_period: 30s
  depends_on:
    redis: { condition: service_healthy }
    server: { condition: service_healthy }

services:
  postgres:
    <<: *lasting
    image: postgres:17-bookworm
    command: [postgres, --max_connections=200, --shared_buffers=512MB]
    shm_size: 256mb
    environment:
      POSTGRES_USER: compilewatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/make-env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=compilewatch]
      interval: 5s
      start_period: 1m

  redis:
    <<: *lasting
    image: redis:7-bookworm
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run scripts/make-env}", --appendonly, "yes"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run scripts/make-env}
    volumes: ["redis:/data"]
    networks: [broker]
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  migrate:
    <<: *unprivileged
    build: { context: ., target: server }
    command: [compilewatch, migrate]
    environment: *database
    volumes: ["server:/data"]
    networks: [database]
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

  server:
    <<: [*unprivileged, *lasting]
    build: { context: ., target: server }
    command: [compilewatch, serve]
    environment:
      <<: [*database, *fleet]
    env_file: [{ path: server.env, required: false }]
    ports: ["${LISTEN:-127.0.0.1:8000}:8000"]
    volumes: ["server:/data"]
    networks: [default, broker, database]
    stop_grace_period: 30s
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }

  worker:
    <<: *worker
    build: { context: ., target: worker-cpu }
    command: [compilewatch, worker, --device, cpu]
    volumes: ["builds-cpu:/data"]

  worker-cuda:
    <<: *worker
    profiles: [cuda]
    build: { context: ., target: worker-cuda }
    command: [compilewatch, worker, --device, cuda]
    volumes: ["builds-cuda:/data"]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu] }

networks:
  database: { internal: true }
  broker: { internal: true }

volumes:
  postgres:
  redis:
  server:
  builds-cpu:
  builds-cuda:
