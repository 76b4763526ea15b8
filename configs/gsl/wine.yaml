name: wine
data: {name: wine, train: 10, validation: 20}
graph: {k: 10}
classifier: {edge_dropout: 0.25}
denoiser: {edge_dropout: 0.5, loss_weight: 1}
flow: {eta: 1}
