loss: {name: n-pair}
batch: {plain_per_class: 2}
