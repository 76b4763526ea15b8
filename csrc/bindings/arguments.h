// How Python's arguments reach the kernels.
//
// Nothing here links against torch. Python allocates, checks shapes, types and contiguity, and
// passes anything that has a data_ptr().
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <cstdint>

#ifndef __CUDACC__
#include "../cpu/monitor.h"
#endif

namespace nb = nanobind;

namespace rcf::bindings {

// A tensor that a kernel writes.
template <class T>
struct Out {
  T* data = nullptr;
  operator T*() const { return data; }
};

// One that it only reads.
template <class T>
using In = Out<const T>;

// One that may be None.
template <class T>
using MaybeIn = std::optional<In<T>>;

template <class T>
const T* or_null(MaybeIn<T> tensor) {
  return tensor ? tensor->data : nullptr;
}

using Ids = In<std::int64_t>;
using OutIds = Out<std::int64_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// Kernels for reals go into the submodules float32 and float64.
struct Modules {
  nb::module_ root, float32, float64;
};

void bind_dense(Modules& modules);
void bind_sparse(Modules& modules);
void bind_points(Modules& modules);
void bind_transport(Modules& modules);

#ifndef __CUDACC__
// Running any Python function also runs the signal handlers, so Ctrl-C surfaces here.
inline cpu::Monitor monitor_for(nb::handle report) {
  return cpu::Monitor([report](double done) {
    const nb::gil_scoped_acquire gil;
    report(done);
  });
}
#endif

}  // namespace rcf::bindings

template <class T>
struct nanobind::detail::type_caster<rcf::bindings::Out<T>> {
  NB_TYPE_CASTER(rcf::bindings::Out<T>, const_name("Tensor"))

  bool from_python(handle source, uint8_t, cleanup_list*) noexcept {
    static PyObject* const kMethod = PyUnicode_InternFromString("data_ptr");
    const object address = steal(PyObject_CallMethodNoArgs(source.ptr(), kMethod));
    if (address.is_valid()) value.data = static_cast<T*>(PyLong_AsVoidPtr(address.ptr()));
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    return false;
  }
};
