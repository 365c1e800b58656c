#!/bin/sh
# Builds an OpenTelemetry Collector with the parts that deploy/otel-collector/ uses, as .cache/otelcol/otelcol.
# Needs Go, and about ten minutes of CPU the first time. That is why it is not in install/, all of which CI runs.
set -eu

version=v0.165.0
stable=v1.71.0
home=.cache/otelcol
cmp -s "$0" "$home/built-by" && exit 0

mkdir -p "$home"
cat > "$home/builder.yaml" <<YAML
dist:
  name: otelcol
  output_path: $home
receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver $version
processors:
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor $version
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/filterprocessor $version
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter $version
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter $version
providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider $stable
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider $stable
YAML
go run "go.opentelemetry.io/collector/cmd/builder@$version" --config "$home/builder.yaml"
cp "$0" "$home/built-by"
