# Nodes with InfiniBand, where NVIDIA's GPU and Network Operators already run the drivers and the device plugins.
name: finetune
namespace: training
inventory: nodes.jsonl # from `aegis node check --json`
fabric_resource: rdma/rdma_shared_device_a
operator: trainer
workload:
  image: registry.example.com/finetune:1.0
  command: [torchrun, finetune.py]
  nodes: 2
  env: {EPOCHS: 3}
  pull_secret: registry
