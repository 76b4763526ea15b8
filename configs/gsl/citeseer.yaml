base: cora.yaml
name: citeseer
data: {path: data/vectors/citeseer.npz}
