base: [shared/cars.yaml, shared/semi-hard.yaml]
name: cars-semi-hard
