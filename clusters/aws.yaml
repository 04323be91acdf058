# AWS, with a 24 GB GPU on each node. Fill in each CHANGE-ME, and run `ray up` from the checkout's root.
# No node gets a public address, so `ray up` needs a way into the VPC, and the subnet a NAT gateway for downloads.
cluster_name: evoray
max_workers: 7
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config: &node
      InstanceType: g5.4xlarge
      ImageId: ami-CHANGE-ME         # Ubuntu 24.04 with NVIDIA's driver
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
      NetworkInterfaces:
        - DeviceIndex: 0
          AssociatePublicIpAddress: false
          SubnetId: subnet-CHANGE-ME
          Groups: [sg-CHANGE-ME]     # admits itself, and ssh from you. Ray's own group admits ssh from anywhere
  worker:
    min_workers: 0                   # ray.gpus=N asks for more
    max_workers: 7
    resources: {}
    node_config: {<<: *node}

file_mounts:
  ~/evoray-checkout: .
rsync_exclude: [/.git, /.venv, /runs]
rsync_filter: [.gitignore]
setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy python3-venv python3-dev gcc   # vLLM compiles as it starts
  - bash ~/evoray-checkout/clusters/install.sh boto3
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
