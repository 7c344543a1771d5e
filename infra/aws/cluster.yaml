# A Ray cluster on EC2. Set the image, the region, the network and the instance profiles.
#   ray up infra/aws/cluster.yaml
#   ray exec infra/aws/cluster.yaml 'screening run SOURCE OUTPUT --address auto --cpus 16 --gpus 1'
# With --cpus 48 --gpus 1 the CPU nodes feed the GPU too, and with --gpus 0 they work alone.
cluster_name: screening
max_workers: 3
idle_timeout_minutes: 5

docker:
  image: screening:cuda # where you pushed the image of infra/Dockerfile
  container_name: screening
  run_options: ["--ulimit nofile=65536:65536"]

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true # Whoever reaches Ray can run code on it, so it gets no public address.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.large
      # Ray's own choice is too old for CUDA 13. This one has Docker and NVIDIA's runtime.
      ImageId: &ami resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # Needs the rights of Ray's autoscaler and ssm:GetParameters, besides bucket-policy.json.
      IamInstanceProfile: {Name: screening-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 16}
    node_config:
      InstanceType: m7i.4xlarge
      ImageId: *ami
      InstanceMarketOptions: {MarketType: spot} # A run outlives the loss of a node.
      IamInstanceProfile: {Name: screening}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6.4xlarge
      ImageId: *ami
      IamInstanceProfile: {Name: screening}
      BlockDeviceMappings: *disk

# Empty, or the launcher would install its own Ray and boto3 into the image.
setup_commands: []
head_setup_commands: []
