# A small network from scratch on scikit-learn's digits: trained on 0-4, tested on 5-9.
name: digits
data: {name: digits, validation_share: 0, image_size: 16, resize: 16, least_crop_area: 0.7, flip: false, workers: 0}
model: {backbone: test_resnet, pretrained: false, freeze_batch_norm: false, embedding_size: 64}
batch: {size: 40, per_class: 8}
optimizer: {steps: 300, head_rate: 1e-3, backbone_rate: 1e-3}
evaluation: {every: 300}
