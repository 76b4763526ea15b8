base: protocol.yaml
data: {name: cub, root: data/CUB_200_2011}
optimizer: {steps: 8000, head_rate: 1e-5, backbone_rate: 5e-6, weight_decay: 2.5e-3, milestones: [5000], decay: 0.1}
