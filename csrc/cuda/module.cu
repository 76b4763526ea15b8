// The dense kernels, compiled by nvcc.
#include "../bindings/dense.cpp"
#include "../bindings/module.cpp"
