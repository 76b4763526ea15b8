loss: {name: triplet}
batch: {plain_per_class: 3}
