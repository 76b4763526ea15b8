base: protocol.yaml
data: {name: sop, root: data/Stanford_Online_Products}
optimizer: {steps: 12000, head_rate: 2.5e-4, backbone_rate: 5e-5, weight_decay: 1e-5, milestones: [6000], decay: 0.1}
