# Set data.path to an npz with the TF-IDF features X and the labels y.
name: 20news
data: {path: data/vectors/20news10.npz, train: 100, validation: 200, standardise: false}
graph: {k: 20, activation: relu}
classifier: {edge_dropout: 0.25}
denoiser: {edge_dropout: 0.25, loss_weight: 100, zeros: 5}
