# Fine-tunes a pretrained ResNet-18 on handwritten characters, in folders <alphabet>/<character>.
name: omniglot
data: {name: folder, root: data/omniglot, image_size: 64, resize: 64, least_crop_area: 0.7, flip: false, workers: 0}
model: {backbone: resnet18.a1_in1k}
optimizer: {steps: 300, head_rate: 1e-3, backbone_rate: 3e-4}
evaluation: {every: 50, untrained: true}
