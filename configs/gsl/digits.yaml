name: digits
data: {name: digits, train: 50, validation: 100, standardise: false}
graph: {k: 15, activation: relu}
classifier: {edge_dropout: 0.5}
denoiser: {edge_dropout: 0.25, loss_weight: 0.1, rate: 0.001}
flow: {eta: 1}
