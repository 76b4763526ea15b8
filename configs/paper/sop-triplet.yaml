base: [shared/sop.yaml, shared/triplet.yaml]
name: sop-triplet
batch: {size: 12, per_class: 6}
layer: {k: 6, eta: 0.1, lam: 0.2}
