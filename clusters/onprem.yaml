# Machines of your own, on a private network. Fill in each CHANGE-ME, and run `ray up` from the checkout's root.
cluster_name: evoray
provider:
  type: local
  head_ip: CHANGE-ME-HEAD
  worker_ips: []                     # the other machines' private addresses
auth:
  ssh_user: CHANGE-ME-USER
  ssh_private_key: CHANGE-ME-KEY     # one for this cluster alone, since `ray up` copies it to the head

file_mounts:
  ~/evoray-checkout: .
rsync_exclude: [/.git, /.venv, /runs]
rsync_filter: [.gitignore]
setup_commands:
  - bash ~/evoray-checkout/clusters/install.sh
head_setup_commands: []
worker_setup_commands: []

# Ray's own commands begin by stopping every Ray on the machine. These leave a running one alone.
head_start_ray_commands:
  - >-
    pgrep -u "$(id -u)" -x raylet >/dev/null || { ulimit -n "$(ulimit -Hn)"; ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml; }
worker_start_ray_commands:
  - >-
    pgrep -u "$(id -u)" -x raylet >/dev/null || { ulimit -n "$(ulimit -Hn)"; ray start --address=$RAY_HEAD_IP:6379; }
