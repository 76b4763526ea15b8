"""Class-balanced batches that depend only on the seed and the step."""

import numpy as np
from pytorch_metric_learning.samplers import MPerClassSampler
from pytorch_metric_learning.utils import common_functions


def balanced_batches(
    labels: np.ndarray,
    size: int,
    per_class: int,
    seed: int,
    steps: range,
    rank: int = 0,
    ranks: int = 1,
) -> list[list[tuple[int, int]]]:
    """This rank's part of the batch of each step, as (image, seed of its augmentation).

    All ranks draw the same batches, so together they see what one process would. A class with too
    few images repeats some.
    """
    random = np.random.RandomState([seed, steps.start])
    sampler = MPerClassSampler(labels, per_class, size, size * len(steps))
    # The sampler takes no generator but this one.
    shared, common_functions.NUMPY_RANDOM = common_functions.NUMPY_RANDOM, random
    try:
        images = np.fromiter(sampler, np.int64)
    finally:
        common_functions.NUMPY_RANDOM = shared
    keys = np.stack([images, random.randint(2**31, size=len(images))], -1)
    own = keys.reshape(len(steps), ranks, size // ranks, 2)[:, rank]
    return [[(image, seed) for image, seed in batch] for batch in own.tolist()]
