# Nodes with EFA and a driver in their image. Aegis runs both device plugins, and the MPI Operator is already installed.
name: pretrain
namespace: training
inventory: nodes.jsonl # from `aegis node check --json`
plugins:
  gpu: registry.example.com/nvidia/k8s-device-plugin:v0.17.4
  fabric: registry.example.com/eks/aws-efa-k8s-device-plugin:v0.5.7
operator: mpi
benchmark:
  image: registry.example.com/nccl-tests:1.0
  min_busbw: 300
workload:
  image: registry.example.com/pretrain:1.0
  command: [python, train.py, --data, /data]
  nodes: 2
  resources: {memory: 512Gi, hugepages-2Mi: 5Gi}
  claims: {/data: corpus}
