base: [shared/cub.yaml, shared/n-pair.yaml]
name: cub-n-pair
