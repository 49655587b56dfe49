# aegis tune --workload examples/transformer/cpu.yaml
command: [python, train.py, --steps, 7, --norm, "{norm}", --attention, "{attention}", --optimizer, "{optimizer}"]
env: {OMP_NUM_THREADS: 1}
metric: {pattern: 'ms=(\S+)', skip: 2, unit: CPU ms a step}
check: {pattern: 'loss=(\S+)', rtol: 0.0001}
knobs:
  norm: {layer: kernel, values: [plain, torch]}
  attention: {layer: kernel, values: [plain, sdpa]}
  optimizer: {layer: framework, values: [plain, fused]}
budget: {trials: 3}
rounds: 5
confirming_rounds: 15
