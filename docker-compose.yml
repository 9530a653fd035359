# See docs/deployment.md. By itself this file publishes both ports on the host's loopback only;
# docker-compose.tls.yml opens the page to the network, with TLS.
name: prostate-qc

x-settings: &settings
  PQC_CONFIG: /site/settings.toml
  PQC_DATA_DIR: /data
  PQC_DATABASE_URL: postgresql://pqc@postgres/pqc
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env; see docker/env.example}
  TZ: ${TZ:-UTC}

x-container: &container
  image: prostate-qc:local
  pull_policy: never
  environment: *settings
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes:
    - data:/data
    - ./docker/site:/site:ro
  logging: &logging
    driver: local

x-role: &role
  <<: *container
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

x-health: &health
  interval: 30s
  timeout: 20s
  retries: 2
  start_period: 2m

services:
  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: pqc
      POSTGRES_DB: pqc
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env; see docker/env.example}
    volumes:
      - postgres:/var/lib/postgresql/data
    logging: *logging
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pqc]
      interval: 5s
      retries: 12

  migrate:
    <<: *container
    build:
      context: .
      dockerfile: docker/Dockerfile
      args:
        PIP_EXTRA_INDEX_URL: ${TORCH_INDEX:-}
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  listener:
    <<: *role
    command: [serve, --role, listener]
    environment:
      <<: *settings
      PQC_DICOM_HOST: 0.0.0.0
      PQC_ALLOWED_SENDERS: ${PQC_ALLOWED_SENDERS:-}
    ports:
      - ${DICOM_ADDRESS:-127.0.0.1}:11112:11112
    healthcheck:
      <<: *health
      test: [CMD, prostate-qc, health, listener]

  preprocess:
    <<: *role
    command: [serve, --role, preprocess]
    healthcheck:
      <<: *health
      test: [CMD, prostate-qc, health, preprocess]

  inference:
    <<: *role
    command: [serve, --role, inference]
    healthcheck:
      <<: *health
      test: [CMD, prostate-qc, health, inference]

  api:
    <<: *role
    command: [serve, --role, api]
    environment:
      <<: *settings
      PQC_API_TOKEN: ${PQC_API_TOKEN:-}
      PQC_HTTP_HOST: 0.0.0.0
      PQC_HTTP_ALLOW_CLEARTEXT: "true" # safe only because of the address in the next lines
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *health
      test: [CMD, prostate-qc, health, api]

volumes:
  data:
  postgres:
