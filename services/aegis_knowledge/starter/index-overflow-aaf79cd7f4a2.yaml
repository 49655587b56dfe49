title: For index-overflow (wrapped-offset) with a 32-bit offset into a large tensor, try the widening repair first
layer: L0
substrate: sm_90
framework: triton
subject: index-overflow
trigger: ['fault:index-overflow', 'mechanism:wrapped-offset', 'needs:sizes', 'source:narrow-offset']
action: {kind: repair, rule: widening, avoid: false}
status: verified
support: 1
evidence:
- run: f3f8448ff963
  event: verifier.result.06146ec8c0b2606edad7
  digest: e4a8dfcd3331ddae04bd53c878a78469ed1634e53ef1aa7c7fcd5683e69adeb7
  facts: ['fault:index-overflow', 'mechanism:wrapped-offset', 'needs:sizes', 'on:sm_90', 'source:narrow-offset', 'source:reduction']
