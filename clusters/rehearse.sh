#!/usr/bin/env bash
# A real `ray up`, `ray submit` and `ray job submit` with onprem.yaml on this machine, each with a prompt run and a
# weight run. The head has no cores, and the one worker cannot see the head's data, models, code or run folders.
#
#   clusters/rehearse.sh SCRATCH
#
# Needs root, and sshd, ssh and rsync on the PATH. Only the downloads reach a network. The cluster lives in namespaces
# of its own, with loopback alone, and ends with them.
set -euo pipefail
mkdir -p "$1"
scratch=$(realpath "$1") checkout=$(realpath "$(dirname "$0")/..")
head=$scratch/head private=$scratch/head/private
export PATH=$head/evoray-env/bin:$PATH

if [[ $$ != 1 ]]; then
  rm -rf "$private" "$scratch"/{laptop,fetched,key*,hostkey*} "$head/.ray"
  mkdir -p "$private" "$scratch/laptop"
  rsync -a --exclude .git --filter 'dir-merge,- .gitignore' "$checkout/" "$head/evoray-checkout"
  HOME=$head bash "$head/evoray-checkout/clusters/install.sh"
  # From here on the code has to come through `ray up`.
  rm -r "$head/evoray-checkout"
  cp -r "$checkout/evoray/recipes/tickets" "$private"
  python - "$private" <<'PYTHON'
import sys, huggingface_hub
for name in ("google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"):
    files = ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
    for file in files + ["generation_config.json"] * ("MiniLM" not in name):
        huggingface_hub.hf_hub_download(name, file, local_dir=f"{sys.argv[1]}/{name.split('/')[1]}")
PYTHON
  exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$scratch"
fi

ip link set lo up
mount -t tmpfs none /run && mkdir /run/sshd
mount -t tmpfs none /dev/shm
{ grep -v '^sshd:' /etc/passwd | sed "/^root:/s|:/root:|:$head:|" && echo 'sshd:x:999:999::/run/sshd:/bin/false'; } >"$scratch/passwd"
mount --bind "$scratch/passwd" /etc/passwd
# Without these, and the file in the home folder that `ray up` writes, Ray would look for a cloud.
cat >"$scratch/quiet" <<QUIET
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
export RAY_TMPDIR=/run HF_HUB_OFFLINE=1 HF_HOME=/run/hub PATH=$PATH
QUIET
. "$scratch/quiet"
echo ". $scratch/quiet; export RAY_OVERRIDE_RESOURCES='{\"CPU\": 0}'" >"$head/.bashrc"
export HOME=$scratch/laptop TMPDIR=/run
for name in key hostkey; do ssh-keygen -q -t ed25519 -N '' -f "$scratch/$name"; done
"$(command -v sshd)" -D -e -f /dev/null -h "$scratch/hostkey" -o ListenAddress=127.0.0.1 -o PidFile=none \
  -o AuthorizedKeysFile="$scratch/key.pub" -o StrictModes=no -o PasswordAuthentication=no -o 'AcceptEnv=LC_*' \
  2>"$scratch/sshd.log" &
cluster=$scratch/cluster.yaml
sed "s|CHANGE-ME-HEAD|127.0.0.1|; s|CHANGE-ME-USER|root|; s|CHANGE-ME-KEY|$scratch/key|" \
  "$checkout/clusters/onprem.yaml" >"$cluster"

key=$(python -c 'import secrets; print(secrets.token_hex())')
cat >"$private/hits.py" <<'PYTHON'
import os

def share(truth, answers):
    assert len(os.environ["DEMO_KEY"]) == 64
    return (truth == answers).mean()
PYTHON
echo 'from hits import share

def score(truth, answers):
    return share(truth, answers)' >"$private/mine.py"
echo "export PYTHONPATH=$private" >>"$head/.bashrc"
small=(data.path="$private/tickets" population=4 generations=2 data.limit.validation=32 data.limit.test=32)
prompt=(prompt "${small[@]}" model.name="$private/flan-t5-small" operator.name="$private/SmolLM2-135M-Instruct")
weights=(weights "${small[@]}" model.name="$private/all-MiniLM-L6-v2" objectives=mine:score ray.env=DEMO_KEY)

cd "$checkout"
LC_DEMO_KEY=$key ray up -y --no-config-cache "$cluster"
# The worker joins late, so the first run has to wait for it. `ray start` refuses to join a Ray that keeps to loopback.
cat >"$scratch/worker.py" <<'PYTHON'
import signal
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = dict(min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0)
node = Node(RayParams(gcs_address="127.0.0.1:6379", node_ip_address="127.0.0.1", **ports), head=False)
signal.pause()
PYTHON
(
  until [[ -e $private/submitted-weights/weights/base/config.json ]]; do sleep 1; done && sleep 20
  HOME=$head RAY_AUTH_MODE=token unshare --mount sh -c "mount -t tmpfs none $private && cd / && python $scratch/worker.py"
) >"$scratch/worker.log" 2>&1 &
LC_DEMO_KEY=$key ray submit "$cluster" clusters/submit.py -- "${weights[@]}" --out private/submitted-weights
ray submit "$cluster" clusters/submit.py -- "${prompt[@]}" --out private/submitted-prompt
job() { RAY_AUTH_MODE=token ray job submit --address http://127.0.0.1:8265 --working-dir clusters -- python submit.py "$@"; }
job "${weights[@]}" --out private/job-weights
job "${prompt[@]}" --out private/job-prompt
job "${weights[@]}" strategy=es es.steps=4 --out private/job-es

mkdir "$scratch/fetched"
for run in {submitted,job}-{weights,prompt} job-es; do
  ray rsync-down "$cluster" "~/private/$run" "$scratch/fetched/" >/dev/null
  evoray show "$scratch/fetched/$run" | grep 'Status: finished'
done
ls -d /run/hub/assets/evoray/copies/*/model
if grep -rlF -f <(echo "$key") /run "$scratch"/{fetched,laptop} "$head"/{*.yaml,.bashrc} -D skip; then exit 1; fi
echo "All five runs finished, and no file holds the key."
