"""The kernels, their PyTorch twins and the operators that wrap them. None of it is public."""
