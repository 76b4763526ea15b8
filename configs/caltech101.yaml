# Fine-tunes the last stages of a pretrained ResNet-18 on a class-per-folder set, in minutes on a CPU.
name: caltech101
data: {name: folder, root: data/caltech101, image_size: 128, resize: 128, least_crop_area: 0.4, workers: 0}
model: {backbone: resnet18.a1_in1k, frozen: [conv1, layer1, layer2]}
layer: {after: head, lam: 1.0, k: 20, eta: 0.8} # Best on this set's validation classes.
optimizer: {steps: 150, head_rate: 1e-4, backbone_rate: 3e-5}
evaluation: {every: 25, untrained: true}
