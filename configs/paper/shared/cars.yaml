base: protocol.yaml
data: {name: cars, root: data/cars196}
optimizer: {steps: 8000, head_rate: 1e-5, backbone_rate: 1e-5, weight_decay: 2.5e-3, milestones: [4000, 6000], decay: 0.5}
