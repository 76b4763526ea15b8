base: [shared/cars.yaml, shared/triplet.yaml]
name: cars-triplet
