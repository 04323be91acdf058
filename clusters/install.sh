#!/usr/bin/env bash
# Installs the checkout that holds this file into ~/evoray-env, and puts that on the PATH. Needs Python 3.11 or later.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
env=~/evoray-env

# The install is editable, so new code needs none. New dependencies do.
if ! cat "$checkout"/{pyproject.toml,constraints.txt} <(echo "$@") | cmp -s - "$env/installed"; then
  "${PYTHON:-python3}" -m venv "$env"
  "$env/bin/pip" install --quiet --constraint "$checkout/constraints.txt" --editable "$checkout" "$@"
  cat "$checkout"/{pyproject.toml,constraints.txt} <(echo "$@") >"$env/installed"
fi
line='export PATH=~/evoray-env/bin:$PATH RAY_USAGE_STATS_ENABLED=0'
grep -qsF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
# Else each `ray submit --tmux` would have the keys of the first.
line='set -ga update-environment " LC_OPENAI_API_KEY LC_HF_TOKEN LC_*_KEY LC_*_TOKEN"'
grep -qsF "$line" ~/.tmux.conf || echo "$line" >>~/.tmux.conf
