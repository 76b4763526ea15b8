# What data.root=PATH uses when no config is named: gentle fine-tuning of a pretrained ResNet-18 at
# its own image size. The rates are those that validated best on Caltech-101.
name: photos
data: {name: folder, least_crop_area: 0.4, workers: 2}
model: {backbone: resnet18.a1_in1k}
optimizer: {steps: 300, head_rate: 1e-4, backbone_rate: 3e-5}
evaluation: {every: 25, untrained: true}
