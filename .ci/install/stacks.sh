#!/bin/sh
# What the two examples with no decorator run on. Neither has faultside installed beside it.
set -eu

uv=.venv/bin/uv
if [ ! -x "$uv" ]; then
    [ -x .cache/uv/bin/uv ] || { python3 -m venv .cache/uv && .cache/uv/bin/pip install --quiet uv; }
    uv=.cache/uv/bin/uv
fi

# The instrumentor imports httpx without declaring it, and does not import beside a later opentelemetry-util-genai.
[ -x .cache/otel-openai/bin/python ] || "$uv" venv --quiet --python python3 .cache/otel-openai
"$uv" pip install --quiet --python .cache/otel-openai/bin/python \
    httpx openai "opentelemetry-sdk>=1.46" opentelemetry-exporter-otlp-proto-http \
    "opentelemetry-instrumentation-httpx>=0.60b0" \
    opentelemetry-instrumentation-openai-v2==2.4b0 opentelemetry-util-genai==0.4b0

# The AI SDK needs a later Node than Debian's.
[ -x .cache/node/bin/node ] || micromamba create -q -y -p "$PWD/.cache/node" -c conda-forge nodejs=22
mkdir -p .cache/vercel-ai
cp examples/vercel_ai/package.json .cache/vercel-ai/
PATH="$PWD/.cache/node/bin:$PATH" npm install --prefix .cache/vercel-ai \
    --no-audit --no-fund --no-update-notifier --no-package-lock --ignore-scripts --loglevel error
