#!/bin/sh
# Other tracing tools, for the tests that run the SDK beside them. They bring pins of their own.
set -eu

uv=.venv/bin/uv
if [ ! -x "$uv" ]; then
    [ -x .cache/uv/bin/uv ] || { python3 -m venv .cache/uv && .cache/uv/bin/pip install --quiet uv; }
    uv=.cache/uv/bin/uv
fi

[ -x .cache/beside/bin/python ] || "$uv" venv --quiet --python python3 .cache/beside
"$uv" pip install --quiet --python .cache/beside/bin/python arize-phoenix-otel langfuse logfire orjson
