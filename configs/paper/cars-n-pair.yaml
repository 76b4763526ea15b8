base: [shared/cars.yaml, shared/n-pair.yaml]
name: cars-n-pair
