base: [shared/cub.yaml, shared/triplet.yaml]
name: cub-triplet
layer: {eta: 0.1}
optimizer: {head_rate: 5e-6, backbone_rate: 2.5e-6}
