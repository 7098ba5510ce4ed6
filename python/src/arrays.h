#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>
#include <vector>

#include "mir/tensor.h"

/// Tensors cross as arrays that share their memory. An element type that NumPy lacks crosses as a
/// pair: an array of unsigned integers that holds the bits, and the type's name. A container
/// goes in as (items, element type, Container) and comes out as ONNX has it: a list, an item or
/// None. A Tensor on the GPU crosses as it is.
namespace mir::python {

/// An input that is strided or unaligned is copied. `names` are for errors.
std::vector<Tensor> readInputs(const nanobind::list& values, std::span<const std::string> names);
Tensor readInput(nanobind::handle value);
/// Throws unless each can be written where it lies.
std::vector<Tensor> borrowOutputs(const nanobind::list& values, std::span<const std::string> names);

nanobind::list toPython(std::vector<Tensor> tensors);

/// DLPack capsules of tensors on the GPU.
Tensor borrowFromGpu(nanobind::handle capsule);
nanobind::object toCapsule(const Tensor& tensor);

}  // namespace mir::python
