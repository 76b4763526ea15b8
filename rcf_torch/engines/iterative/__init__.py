"""Work by sparse matrix products alone: linear time and memory, on any device."""
