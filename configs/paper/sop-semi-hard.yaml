base: [shared/sop.yaml, shared/semi-hard.yaml]
name: sop-semi-hard
batch: {size: 20, per_class: 10}
layer: {k: 10, n_iter: 4}
