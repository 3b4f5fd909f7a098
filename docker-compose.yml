# A team's server on one machine. docs/team.md says how to start it.
# Temporal and its UI have no authentication here, so every port is published on loopback only.
name: slipway

x-database-password: &database-password ${POSTGRES_PASSWORD:?Set it in .env, to the output of openssl rand -hex 24}

x-slipway: &slipway
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  depends_on:
    namespace: { condition: service_completed_successfully }
  working_dir: /clusters
  volumes:
    - home:/var/lib/slipway
    - type: bind
      source: ${SLIPWAY_CLUSTERS:?Set it in .env, to the folder with the cluster files and their SSH key}
      target: /clusters
      read_only: true

x-slipway-environment: &slipway-environment
  TEMPORAL_ADDRESS: temporal:7233
  SLIPWAY_NO_EMBEDDED: '1'

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes: ['database:/var/lib/postgresql/data']
    healthcheck:
      # Over TCP, because a new database first comes up on its socket alone and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  # Creates Temporal's tables or brings them up to date, and exits.
  schema:
    image: temporalio/admin-tools:1.30.1
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: *database-password
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    depends_on:
      schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - { source: dynamic, target: /etc/temporal/dynamic.yaml }
    ports: ['127.0.0.1:7233:7233']
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '7233']
      interval: 3s
      retries: 60

  # Creates the namespace if there is none, and exits.
  namespace:
    image: temporalio/admin-tools:1.30.1
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace default &&
            temporal operator search-attribute create --namespace default --name SlipwayCluster --type Keyword \
              --name SlipwayKind --type Keyword --name SlipwayState --type Keyword && exit
          temporal operator namespace create --namespace default --retention 720h || sleep 2
        done
        exit 1

  ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # Slipway acts on no signal that it did not seal, so the buttons could only break an operation.
      TEMPORAL_DISABLE_WRITE_ACTIONS: 'true'
    ports: ['127.0.0.1:8233:8080']

  worker:
    <<: *slipway
    command: [worker, --listen, '0.0.0.0:9464', --grace, 50s, '${SLIPWAY_FILE:-cluster.yaml}']
    environment: *slipway-environment
    stop_grace_period: 60s
    ports: ['127.0.0.1:9464:9464']
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      start_period: 30s

  console:
    <<: *slipway
    command: [console, --in-container, '${SLIPWAY_FILE:-cluster.yaml}']
    environment:
      <<: *slipway-environment
      SLIPWAY_CONSOLE_PASSWORD: ${SLIPWAY_CONSOLE_PASSWORD:?Set it in .env, to at least 16 characters}
    ports: ['127.0.0.1:7480:7480']

configs:
  # Without these, any short timer or retry takes a second.
  dynamic:
    content: |
      history.transferProcessorMaxPollRPS: [{ value: 1000 }]
      history.timerProcessorMaxPollRPS: [{ value: 1000 }]
      history.timerProcessorMaxTimeShift: [{ value: 10ms }]

volumes:
  database:
  home:
