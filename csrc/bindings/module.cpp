// The Python face of the kernels, built once per instruction set and once for CUDA.
#include "arguments.h"

#ifndef __CUDACC__
#include "../cpu/product.h"
#endif

// The extra level expands RCF_MODULE before nanobind pastes it into other names.
#define RCF_DEFINE_MODULE(name) NB_MODULE(name, module)

RCF_DEFINE_MODULE(RCF_MODULE) {
  using namespace rcf::bindings;
  Modules modules{module, module.def_submodule("float32"), module.def_submodule("float64")};
  bind_dense(modules);
#ifndef __CUDACC__
  bind_sparse(modules);
  bind_points(modules);
  bind_transport(modules);
  module.def("use_blas", [](nb::capsule sgemm, nb::capsule dgemm) {
    rcf::cpu::gemm<float> = reinterpret_cast<rcf::cpu::Gemm<float>*>(sgemm.data());
    rcf::cpu::gemm<double> = reinterpret_cast<rcf::cpu::Gemm<double>*>(dgemm.data());
  });
#endif
}
