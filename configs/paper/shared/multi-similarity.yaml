loss: {name: multi-similarity}
batch: {plain_per_class: 5}
