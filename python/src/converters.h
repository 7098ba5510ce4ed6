#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "mir/onnx/node.h"

/// Operators of the user's own, written in Python.
namespace mir::python {

void bindConverters(nanobind::module_& module);

/// From rows of name, version, function and domain. They take the GIL when they need it.
std::vector<onnx::Converter> readConverters(const nanobind::list& rows);

}  // namespace mir::python
