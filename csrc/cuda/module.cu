// The bindings, compiled by nvcc so that they launch the CUDA kernels.
#include "../bindings.cpp"
