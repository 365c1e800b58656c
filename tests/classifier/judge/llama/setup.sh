#!/bin/sh
# Installs what `pytest -m llama` needs under .cache/: llama.cpp from conda-forge, and a 270 MB model from Hugging Face.
# Run it from the repository's root. It needs micromamba and Python 3.11.
set -eu

[ -x .cache/llama/bin/llama-server ] || micromamba create -y -q -p .cache/llama -c conda-forge 'llama.cpp=*=cpu*'

if [ ! -f .cache/llama/model.gguf ]; then
    python3 -m venv --clear .cache/llama-convert
    .cache/llama-convert/bin/pip install -q gguf huggingface_hub numpy
    HF_HOME=.cache/llama-convert/hub HF_HUB_DISABLE_TELEMETRY=1 \
        .cache/llama-convert/bin/python tests/classifier/judge/llama/convert.py .cache/llama/model.gguf
fi
