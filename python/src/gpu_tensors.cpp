#include "gpu_tensors.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "arrays.h"
#include "gil.h"
#include "mir/session.h"
#include "mir/support/format.h"

namespace mir::python {
namespace {

namespace nb = nanobind;

// Copies that belong to no session share one queue, which follows the default stream.
void withGpu(const auto& work) {
  withoutGil([&] {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    static Device* const device = createBackend({.name = "cuda"})->createDevice().release();
    work(*device);
    device->finish();
  });
}

ElementType elementNamed(std::string_view name) {
  const std::optional<ElementType> element = elementTypeNamed(name);
  if (!element) fail("there is no element type {}", quote(name));
  return *element;
}

Tensor allocate(std::string_view name, const Extents& shape) {
  const ElementType element = elementNamed(name);
  std::shared_ptr<std::byte> memory;
  withGpu(
      [&](Device& device) { memory = device.allocate(elementCount(shape) * bytesOf(element)); });
  return Tensor::borrowFromDevice(element, shape, memory.get(), memory);
}

Tensor atAddress(std::string_view element, const Extents& shape, uintptr_t address) {
  if (address == 0 && elementCount(shape) > 0) fail("the address is null");
  return Tensor::borrowFromDevice(elementNamed(element), shape, reinterpret_cast<void*>(address));
}

void copyFrom(Tensor& self, nb::handle value) {
  const Tensor from = readInput(value);
  if (from.type() != self.type())
    fail("{} can't be copied to {}", from.type().toString(), self.type().toString());
  const size_t bytes = self.byteSize();
  withGpu([&](Device& device) {
    if (from.isOnDevice()) {
      device.copyRows({self.data(), bytes, from.data(), bytes, 1, bytes});
    } else {
      device.upload(self.data(), from.data(), bytes);
    }
  });
}

nb::object toHost(const Tensor& self) {
  Tensor copy(self.element(), self.shape());
  withGpu([&](Device& device) { device.download(copy.data(), self.data(), copy.byteSize()); });
  return toPython({copy})[0];
}

}  // namespace

void bindGpuTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "GpuTensor")
      .def_static("allocate", allocate)
      .def_static("at_address", atAddress)
      .def_static("from_capsule", borrowFromGpu)
      .def_prop_ro("element", [](const Tensor& self) { return nameOf(self.element()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("address",
                   [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def("copy_from", copyFrom)
      .def("to_host", toHost)
      .def("to_capsule", toCapsule);
}

}  // namespace mir::python
