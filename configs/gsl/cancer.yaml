name: cancer
data: {name: cancer, train: 10, validation: 20}
graph: {k: 20}
classifier: {edge_dropout: 0.5}
denoiser: {edge_dropout: 0.5, loss_weight: 0.1}
