#!/bin/sh
# The SDK without the server: once from its folder, and once from a git URL beside the old pins that agents' images have.
set -eu

install() {
    venv=.cache/$1
    shift
    rm -rf "$venv"
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

install sdk-alone ./sdk
install sdk-old-pins "faultside-sdk[grpc] @ git+file://localhost$PWD#subdirectory=sdk" \
    opentelemetry-sdk==1.27.0 "protobuf<5" "pydantic<2" fastapi==0.110.0
