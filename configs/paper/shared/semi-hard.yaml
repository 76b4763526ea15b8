loss: {name: semi-hard}
batch: {plain_per_class: 3}
