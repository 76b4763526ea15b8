base: [shared/cars.yaml, shared/multi-similarity.yaml]
name: cars-multi-similarity
