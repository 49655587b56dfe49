title: For oob-write (outside-tensor) with an access with no mask on one of its ranges, try the masks repair first
layer: L0
substrate: sm_90
framework: triton
subject: oob-write
trigger: ['fault:oob-write', 'mechanism:outside-tensor', 'needs:sizes', 'source:unmasked-range']
action: {kind: repair, rule: masks, avoid: false}
status: verified
support: 1
evidence:
- run: c91166dba3f5
  event: verifier.result.06146ec8c0b2606edad7
  digest: 6daa9ad54afdccf4d7b059da504aa22107b0396fcc108e6d94821a4b6d3d34eb
  facts: ['fault:oob-write', 'mechanism:outside-tensor', 'needs:sizes', 'on:sm_90', 'source:elementwise', 'source:unmasked-range']
