#pragma once

#include <nanobind/nanobind.h>

namespace mir::python {

/// Defines GpuTensor, which is a Tensor in the memory of GPU 0.
void bindGpuTensor(nanobind::module_& module);

}  // namespace mir::python
