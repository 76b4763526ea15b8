base: [shared/cub.yaml, shared/multi-similarity.yaml]
name: cub-multi-similarity
