# aegis tune --workload examples/transformer/gpu.yaml
command: [
  python, train.py, --device, cuda, --size, small,
  --norm, "{norm}", --attention, "{attention}", --swiglu, "{swiglu}",
  --head, "{head}", --loss, "{loss}", --optimizer, "{optimizer}",
]
metric: {pattern: 'ms=(\S+)', skip: 3, unit: ms a step}
# The activations are bf16, and each way rounds them at other places.
check: {pattern: 'loss=(\S+)', rtol: 0.005}
knobs:
  norm: {layer: kernel, values: [plain, aegis, torch]}
  attention: {layer: kernel, values: [plain, sdpa]}
  swiglu: {layer: kernel, values: [plain, aegis]}
  loss: {layer: kernel, values: [plain, aegis]}
  head: {layer: framework, values: [plain, padded]}
  optimizer: {layer: framework, values: [plain, fused]}
rounds: 5
confirming_rounds: 15
