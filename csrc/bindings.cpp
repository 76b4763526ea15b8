// The Python face of the kernels, built once per instruction set and once for CUDA.
//
// Nothing here knows torch: Python allocates, checks shapes, and passes tensors as addresses.
#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>

#include <cstdint>
#include <tuple>

#include "dense/layer_jobs.h"

#ifdef __CUDACC__
#include "cuda/launch.cuh"
namespace device = rcf::cuda;
using Where = std::tuple<std::size_t, int, std::uintptr_t, std::uintptr_t>;
#else
#include "cpu/launch.h"
namespace device = rcf::cpu;
using Where = std::tuple<std::size_t, int>;
#endif

namespace nb = nanobind;

namespace {

using Address = std::uintptr_t;

template <class T>
T* field(Address address) { return reinterpret_cast<T*>(address); }
template <class T, class Scalar>
Scalar field(Scalar value) { return value; }

// Binds name(is_double, where, *fields), which launches the job with those fields.
template <template <class> class Job, class... Fields>
void bind_job(nb::module_& module, const char* name) {
  module.def(name, [](bool is_double, Where where, Fields... fields) {
    const auto launch = std::apply([](auto... part) { return device::Launch{part...}; }, where);
    if (is_double) return device::launch<double>(Job<double>{field<double>(fields)...}, launch);
    return device::launch<float>(Job<float>{field<float>(fields)...}, launch);
  }, nb::call_guard<nb::gil_scoped_release>());
}

void bind_dense(nb::module_& module) {
  using A = Address;
  bind_job<rcf::Inspect, A, A, int, double>(module, "inspect");
  bind_job<rcf::Resistance, A, A, A, int>(module, "resistance");
  bind_job<rcf::ResistanceBackward, A, A, A, A, int>(module, "resistance_backward");
  bind_job<rcf::FlowForward, A, A, A, int, int, int, double, bool, bool>(module, "flow");
  bind_job<rcf::FlowBackward, A, A, A, A, int, int, double, bool, bool>(module, "flow_backward");
  bind_job<rcf::LayerForward, A, A, A, A, int, int, int, int, double, double>(module, "layer");
  bind_job<rcf::LayerBackward, A, A, A, A, A, A, int, int, int, double, double>(
      module, "layer_backward");
  bind_job<rcf::Eliminate, A, A, std::ptrdiff_t, int, int>(module, "eliminate");
  bind_job<rcf::EliminateDual, A, A, std::ptrdiff_t, int, int>(module, "eliminate_dual");
  bind_job<rcf::Recover, A, A, std::ptrdiff_t, int, int>(module, "recover");
  bind_job<rcf::RecoverDual, A, A, std::ptrdiff_t, int, int>(module, "recover_dual");
}

}  // namespace

// The extra level expands RCF_MODULE before nanobind pastes it into other names.
#define RCF_DEFINE_MODULE(name) NB_MODULE(name, module)

RCF_DEFINE_MODULE(RCF_MODULE) {
  bind_dense(module);
#ifndef __CUDACC__
  module.def("use_blas", [](nb::capsule sgemm, nb::capsule dgemm) {
    device::gemm<float> = reinterpret_cast<device::Gemm<float>*>(sgemm.data());
    device::gemm<double> = reinterpret_cast<device::Gemm<double>*>(dgemm.data());
  });
#endif
}
