title: With a 32-bit offset into a large tensor, try the largest sizes first
layer: L0
substrate: sm_90
framework: triton
subject: index-overflow
trigger: ['source:narrow-offset']
action: {kind: probe, size: largest, layout: contiguous, values: as-given, trials: false}
status: verified
support: 1
evidence:
- run: f3f8448ff963
  event: red.result.415c3c95bbf618e8e885
  digest: 87c374aa9e1cd1fd9a07e3afd7a2fd9219a019f87bc041d5bd833e3085a19237
  facts: ['fault:index-overflow', 'mechanism:wrapped-offset', 'needs:sizes', 'on:sm_90', 'source:narrow-offset', 'source:reduction']
