# An OpenTelemetry Collector (the contrib distribution) that writes straight to faultside's Kafka topic.
# Set KAFKA_BROKER. In a container, also set OTELCOL_HOST=0.0.0.0. The topic then holds spans before redaction.
receivers:
  otlp:
    protocols:
      # A model call carries its whole history, and soon passes the default limits.
      grpc:
        endpoint: ${env:OTELCOL_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:OTELCOL_HOST:-127.0.0.1}:4318
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1536
  # Of all log records, faultside reads only the GenAI events.
  filter/gen_ai:
    error_mode: ignore
    log_conditions:
      - not IsMatch(log.event_name, "^gen_ai[.]") and not IsMatch(log.attributes["event.name"], "^gen_ai[.]")

exporters:
  kafka/faultside:
    brokers: ["${env:KAFKA_BROKER}"]
    traces:
      topic: faultside-spans
      encoding: otlp_proto
    logs:
      topic: faultside-spans
      encoding: otlp_proto
    # All of a trace must go to one partition, and to the one that faultside's own collectors would choose.
    partition_traces_by_id: true
    partition_logs_by_trace_id: true
    record_partitioner:
      sticky_key:
        hasher: murmur2
    metadata:
      refresh_interval: 10s
    producer:
      required_acks: -1
      # A record is one trace's share of a batch. This must be over max_size, and within the topic's max.message.bytes.
      max_message_bytes: 16777216
      # faultside makes the topic, with its own partitions, timestamps and size limit.
      allow_auto_topic_creation: false
    timeout: 30s
    # An SDK gives up after about ten seconds. This never does: an outage may last until the queue is full.
    retry_on_failure:
      initial_interval: 1s
      max_interval: 5s
      max_elapsed_time: 0
    # It batches here and not in a processor, so that a full queue refuses spans instead of dropping them.
    sending_queue:
      sizer: bytes
      queue_size: 268435456
      # In order. A root that overtook its run's other spans would close the run without them.
      num_consumers: 1
      batch:
        flush_timeout: 200ms
        min_size: 1048576
        max_size: 15728640

service:
  pipelines:
    # No sampling here: see docs/deploy.md. Give the trace viewer a pipeline of its own, and sample there.
    traces/faultside:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka/faultside]
    logs/faultside:
      receivers: [otlp]
      processors: [memory_limiter, filter/gen_ai]
      exporters: [kafka/faultside]
