# ./make-env.sh && docker compose up                  one server, on SQLite
# COMPOSE_PROFILES=scale docker compose up            the same on Kafka and PostgreSQL, with two more classifiers
# Use that variable, not --profile: it is also what points the servers at Kafka and PostgreSQL.
name: faultside

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-server: &server
  <<: *image
  environment:
    FAULTSIDE_SEND_TOKEN: ${FAULTSIDE_SEND_TOKEN:?run ./make-env.sh first}
    FAULTSIDE_READ_TOKEN: ${FAULTSIDE_READ_TOKEN:?run ./make-env.sh first}
    # Both are empty unless the profile is on.
    FAULTSIDE_KAFKA: ${COMPOSE_PROFILES:+kafka:9092}
    FAULTSIDE_DATABASE: ${COMPOSE_PROFILES:+postgresql://faultside:${POSTGRES_PASSWORD}@postgres/faultside}
    # Add a Slack or JSON webhook to .env for news of flaws.
    FAULTSIDE_NOTIFY: ${FAULTSIDE_NOTIFY:-}
    FAULTSIDE_PUBLIC_URL: ${FAULTSIDE_PUBLIC_URL:-http://localhost:4318}
  depends_on:
    kafka: {condition: service_healthy, required: false}
    postgres: {condition: service_healthy, required: false}
  networks:
    default:
      aliases: [faultside-processes]  # Prometheus scrapes every address that has this name
  stop_grace_period: 45s

services:
  faultside:
    <<: *server
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]
    volumes: ["faultside:/data"]

  traffic:
    <<: *image
    entrypoint: [python, /traffic.py]
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://faultside:4318
      OTEL_EXPORTER_OTLP_HEADERS: Authorization=Bearer%20${FAULTSIDE_SEND_TOKEN}
    volumes: ["./traffic.py:/traffic.py:ro"]
    healthcheck: {disable: true}
    init: true
    depends_on:
      faultside: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=35d  # the error budget looks back 30 days
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [read_token]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env.sh first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/faultside/dashboards/fault-sides.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards:/etc/faultside/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

  classifier:
    <<: *server
    profiles: [scale]
    command: [serve, --role, classifier]
    deploy: {replicas: 2}

  kafka:
    image: apache/kafka:4.1.0
    profiles: [scale]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  postgres:
    image: postgres:17
    profiles: [scale]
    environment:
      POSTGRES_USER: faultside
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env.sh first}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, faultside]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

secrets:
  read_token: {environment: FAULTSIDE_READ_TOKEN}

volumes:
  faultside:
  prometheus:
  alertmanager:
  grafana:
  kafka:
  postgres:
