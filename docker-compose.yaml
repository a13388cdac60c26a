# gridqa on Airflow's CeleryExecutor. See docs/airflow.md, and .env.example for the values that it needs.

x-health: &health
  interval: 30s
  timeout: 20s
  retries: 5
  start_period: 90s

x-environment: &environment
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?set it in .env}
  # The API server fetches a task's log from its worker, by address.
  AIRFLOW__CORE__HOSTNAME_CALLABLE: airflow.utils.net.get_host_ip_address
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DB_PASSWORD:?set it in .env}@postgres/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_SLOTS:-2}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?set it in .env}
  AIRFLOW__API__ENABLE_SWAGGER_UI: "false"
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?set it in .env}
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "60"
  AIRFLOW_VAR_GRIDQA_CLEAN_TASKS: ${CLEAN_TASKS:-4}
  AIRFLOW__GRIDQA__START_HOUR: ${START_HOUR:-0}
  # The first is for the DAGs, the second for the `gridqa` command.
  AIRFLOW_CONN_GRIDQA_DEFAULT: &data postgresql://gridqa:${DATA_DB_PASSWORD:?set it in .env}@postgres/gridqa
  GRIDQA_DATABASE_URL: *data
  GRIDQA_TIMEZONE: ${TIMEZONE:?set it in .env}

x-airflow: &airflow
  build: .
  init: true
  restart: unless-stopped
  environment: *environment
  volumes:
    - ${CONFIG_FOLDER:-./config}:/etc/gridqa:ro
  depends_on:
    redis: { condition: service_healthy }
    migrate: { condition: service_completed_successfully }

services:
  postgres:
    image: postgres:17.6-bookworm
    command: [postgres, -c, shared_buffers=1GB, -c, max_wal_size=4GB, -c, max_locks_per_transaction=512, -c, max_connections=200]
    shm_size: 1gb
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      AIRFLOW_DB_PASSWORD: ${AIRFLOW_DB_PASSWORD:?set it in .env}
      DATA_DB_PASSWORD: ${DATA_DB_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./sql/compose_databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which is closed until the databases have been created.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  redis:
    image: redis:7.4.5-bookworm
    user: redis
    command: [sh, -c, 'echo "requirepass $$REDISCLI_AUTH" | redis-server -']
    init: true
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *airflow
    command: [sh, -c, airflow db migrate && gridqa db upgrade]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  api-server:
    <<: *airflow
    command:
      - sh
      - -c
      - |
        umask 077
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        exec airflow api-server
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?set it in .env}
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: [airflow, celery, worker]
    stop_grace_period: 2m
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      redis: { condition: service_healthy }
      api-server: { condition: service_healthy }
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$(hostname)"

volumes:
  postgres:
