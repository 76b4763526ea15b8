base: [shared/cub.yaml, shared/semi-hard.yaml]
name: cub-semi-hard
batch: {size: 44, per_class: 22}
layer: {k: 10, eta: 0.9}
