base: [shared/sop.yaml, shared/multi-similarity.yaml]
name: sop-multi-similarity
batch: {size: 20, per_class: 10}
layer: {k: 10, n_iter: 2}
