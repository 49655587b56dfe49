title: With an access with no mask on one of its ranges, try the smallest sizes first
layer: L0
substrate: sm_90
framework: triton
subject: oob-write
trigger: ['source:unmasked-range']
action: {kind: probe, size: smallest, layout: contiguous, values: as-given, trials: false}
status: verified
support: 1
evidence:
- run: c91166dba3f5
  event: red.result.415c3c95bbf618e8e885
  digest: 6f8380df8a040959d5ac30f9a387c515187f1742af7df124b98f871c4908c023
  facts: ['fault:oob-write', 'mechanism:outside-tensor', 'needs:sizes', 'on:sm_90', 'source:elementwise', 'source:unmasked-range']
