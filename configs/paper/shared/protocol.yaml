# The protocol of the RCF paper's Table 2, except that a tenth of the training classes chooses the
# checkpoint. data.validation_share=0 trains on them all and tests the last step.
data: {validation_share: 0.1, image_size: 227, resize: 256, workers: 8}
model: {backbone: bn_inception, embedding_size: 512}
layer: {k: 20, n_iter: 3, eta: 0.8, lam: 0.1}
batch: {size: 40, per_class: 20, plain_size: 120}
evaluation: {every: 500}
