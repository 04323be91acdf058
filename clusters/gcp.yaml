# Google Cloud, with a 24 GB GPU on each node. Fill in each CHANGE-ME, and run `ray up` from the checkout's root.
# No node gets a public address, so `ray up` needs a way into the VPC, and the subnet Cloud NAT for downloads.
cluster_name: evoray
max_workers: 7
idle_timeout_minutes: 5
provider:
  type: gcp
  project_id: CHANGE-ME-PROJECT
  region: us-central1
  availability_zone: us-central1-a
  use_internal_ips: true
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 16, GPU: 1}
    node_config: &node
      machineType: g2-standard-16
      guestAccelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]
      scheduling: {onHostMaintenance: TERMINATE}
      # Without accessConfigs an interface has no external address.
      networkInterfaces: [{subnetwork: regions/us-central1/subnetworks/default}]
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            sourceImage: CHANGE-ME-IMAGE    # Ubuntu 24.04 with NVIDIA's driver
  worker:
    min_workers: 0                   # ray.gpus=N asks for more
    max_workers: 7
    resources: {CPU: 16, GPU: 1}
    node_config: {<<: *node}

file_mounts:
  ~/evoray-checkout: .
rsync_exclude: [/.git, /.venv, /runs]
rsync_filter: [.gitignore]
setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy python3-venv python3-dev gcc   # vLLM compiles as it starts
  - bash ~/evoray-checkout/clusters/install.sh google-api-python-client cryptography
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
