# An OpenTelemetry Collector that passes every span, and GenAI log records, on to faultside.
# Set FAULTSIDE_URL and FAULTSIDE_SEND_TOKEN. In a container, also set OTELCOL_HOST=0.0.0.0.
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
  otlp_http/faultside:
    endpoint: ${env:FAULTSIDE_URL}
    headers:
      Authorization: Bearer ${env:FAULTSIDE_SEND_TOKEN}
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
        max_size: 33554432

service:
  pipelines:
    # No sampling here: see docs/deploy.md. Give the trace viewer a pipeline of its own, and sample there.
    traces/faultside:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/faultside]
    logs/faultside:
      receivers: [otlp]
      processors: [memory_limiter, filter/gen_ai]
      exporters: [otlp_http/faultside]
