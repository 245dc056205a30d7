# Ray's cluster launcher on EC2: a small head, and spot GPU workers that come and go.
#   ray up cluster/aws.yaml
cluster_name: facetasks
auth_mode: token  # `ray up` copies your token to the nodes
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false  # a stopped node's disk would keep its copy of the faces

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/facetasks
  container_name: facetasks
  run_options:
    - --ulimit nofile=65536:65536
    - --env FACETASKS_SPACE=gaze
    - --env FACETASKS_DATA=s3://CHANGE-ME/data/MPIIFaceGaze
    - --env FACETASKS_STORAGE=s3://CHANGE-ME/runs
    - --env FACETASKS_MAX_NODES=8  # these three repeat gpu-spot below, which Ray does not tell a job
    - --env FACETASKS_NODE_CPUS=8
    - --env FACETASKS_NODE_GPUS=1
    - --env MLFLOW_TRACKING_URI=http://CHANGE-ME:5000
    - --env AWS_DEFAULT_REGION=us-east-1
  worker_run_options:
    - --env NVIDIA_VISIBLE_DEVICES=all

# MLflow's password travels as a file, to stay off command lines and out of the launcher's log.
file_mounts:
  ~/.mlflow/credentials: ~/.mlflow/credentials

# For an image in ECR. These run on each host, before it pulls.
initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin CHANGE-ME

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no fits here: the driver needs these cores to prepare data
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: ami-CHANGE-ME
      IamInstanceProfile: {Name: facetasks-head}  # Ray's default role may use every bucket of the account
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 250, VolumeType: gp3, Encrypted: true}}
  gpu-spot:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: ami-CHANGE-ME
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: facetasks-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}

# The image has everything. Left out, these would default to commands that run pip.
setup_commands: []
head_setup_commands: []

# `ray stop` lets a second `ray up` restart Ray. It sees only this container's processes.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
