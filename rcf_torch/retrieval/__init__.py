"""Better search among embeddings, along the flowed graph of all of them."""

from rcf_torch.retrieval.gallery import Gallery
from rcf_torch.retrieval.smoothing import smooth_embeddings

__all__ = ["Gallery", "smooth_embeddings"]
