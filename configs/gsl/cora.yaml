# Set data.path to an npz with X, y and the public split. The citations are not used.
# These settings are a starting point, and have not been tuned.
name: cora
data: {path: data/vectors/cora.npz, standardise: false}
graph: {k: 20, activation: relu}
classifier: {edge_dropout: 0.5}
denoiser: {edge_dropout: 0.25, loss_weight: 10, rate: 0.001, ratio: 10, zeros: 5}
