base: [shared/sop.yaml, shared/n-pair.yaml]
name: sop-n-pair
batch: {size: 30, per_class: 15}
layer: {k: 15, n_iter: 1}
