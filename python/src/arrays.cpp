#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include "mir/support/format.h"
#include "mir/support/strided.h"

namespace mir::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;
using Array = nb::ndarray<nb::ro>;

struct DlpackType {
  ElementType element;
  Code code;
};

constexpr auto kDlpackTypes = std::to_array<DlpackType>({
    // clang-format off
    {ElementType::F16, Code::Float}, {ElementType::F32, Code::Float}, {ElementType::F64, Code::Float},
    {ElementType::I8, Code::Int}, {ElementType::I16, Code::Int},
    {ElementType::I32, Code::Int}, {ElementType::I64, Code::Int},
    {ElementType::U8, Code::UInt}, {ElementType::U16, Code::UInt},
    {ElementType::U32, Code::UInt}, {ElementType::U64, Code::UInt},
    {ElementType::Bool, Code::Bool}, {ElementType::BF16, Code::Bfloat},
    // clang-format on
});

nb::dlpack::dtype dtypeOf(Code code, ElementType element) {
  return {.code = static_cast<uint8_t>(code),
          .bits = static_cast<uint8_t>(8 * bytesOf(element)),
          .lanes = 1};
}

ElementType elementOf(const Array& array) {
  for (const auto& [element, code] : kDlpackTypes) {
    if (array.dtype() == dtypeOf(code, element)) return element;
  }
  fail("its element type is not supported");
}

bool liesDensely(const Array& array, const Extents& shape) {
  const Extents dense = denseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && array.stride(axis) != dense[axis]) return false;
  }
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

bool isWritable(nb::handle value) {
  nb::ndarray<> writable;
  return nb::try_cast(value, writable, /*convert=*/false);
}

enum class Role : uint8_t { Input, Output };

// `named` stands for an element type that NumPy lacks.
Tensor arrayToTensor(nb::handle value, std::optional<ElementType> named, Role role) {
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(value, *array, /*convert=*/false))
    fail("it is not an array that can share its memory");
  if (array->device_type() != nb::device::cpu::value &&
      array->device_type() != nb::device::cuda_host::value) {
    fail("it is on a device that MIR has no backend for; move it to the CPU");
  }
  const ElementType element = named ? *named : elementOf(*array);
  const Extents shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  if (role == Role::Output && !isWritable(value)) fail("it is read-only");
  if (elementCount(shape) == 0) return {element, shape};
  if (liesDensely(*array, shape)) return Tensor::borrow(element, shape, array->data(), array);
  if (role == Role::Output) fail("it must be C-contiguous and aligned");
  Tensor copy(element, shape);
  copyStrided(shape, bytesOf(element), static_cast<const std::byte*>(array->data()),
              {array->stride_ptr(), array->ndim()}, copy.data(), denseStrides(shape));
  return copy;
}

// Takes an array, a Tensor, (array, element type) or (items, element type, Container).
Tensor toTensor(nb::handle value, Role role) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (!nb::isinstance<nb::tuple>(value)) return arrayToTensor(value, std::nullopt, role);
  const std::optional<ElementType> element = elementTypeNamed(nb::cast<std::string_view>(value[1]));
  if (!element) fail("its element type is not supported");
  const bool isContainer = nb::len(value) == 3;
  if (!isContainer) return arrayToTensor(PyTuple_GetItem(value.ptr(), 0), element, role);

  if (role == Role::Output) fail("only an array can be written into");
  std::vector<Tensor> items;
  for (const nb::handle item : value[0]) items.push_back(toTensor(item, Role::Input));
  const auto container = static_cast<Container>(nb::cast<int>(value[2]));
  return Tensor::holding(container, *element, std::move(items));
}

std::vector<Tensor> toTensors(const nb::list& values, std::span<const std::string> names,
                              Role role) {
  if (values.size() != names.size())
    fail("{} arrays are needed, but {} were given", names.size(), values.size());
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto describe = [&] {
      return (role == Role::Output ? "output " : "input ") + quote(names[i]);
    };
    tensors.push_back(withErrorContext(describe, [&] { return toTensor(values[i], role); }));
  }
  return tensors;
}

nb::capsule ownerOf(const Tensor& tensor) {
  return {new Tensor(tensor), [](void* done) noexcept { delete static_cast<Tensor*>(done); }};
}

nb::object toArray(Tensor tensor) {
  if (tensor.isOnDevice()) return nb::cast(std::move(tensor));
  if (tensor.container() != Container::None) {
    const std::span<const Tensor> items = tensor.items();
    if (tensor.container() == Container::Sequence) return toPython({items.begin(), items.end()});
    return items.empty() ? nb::none() : toArray(items[0]);
  }
  const ElementType element = tensor.element();
  std::optional<Code> code;
  for (const DlpackType& type : kDlpackTypes) {
    if (type.element == element && type.code != Code::Bfloat) code = type.code;
  }
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  nb::object array =
      nb::ndarray<nb::numpy>(tensor.data(), shape.size(), shape.data(), ownerOf(tensor), nullptr,
                             dtypeOf(code.value_or(Code::UInt), element))
          .cast();
  return code ? array : nb::make_tuple(array, nameOf(element));
}

}  // namespace

std::vector<Tensor> readInputs(const nb::list& values, std::span<const std::string> names) {
  return toTensors(values, names, Role::Input);
}

Tensor readInput(nb::handle value) { return toTensor(value, Role::Input); }

std::vector<Tensor> borrowOutputs(const nb::list& values, std::span<const std::string> names) {
  return toTensors(values, names, Role::Output);
}

nb::list toPython(std::vector<Tensor> tensors) {
  nb::list arrays;
  for (Tensor& tensor : tensors) arrays.append(toArray(std::move(tensor)));
  return arrays;
}

Tensor borrowFromGpu(nb::handle capsule) {
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(capsule, *array, /*convert=*/false)) fail("it is not a DLPack tensor");
  if (array->device_type() != nb::device::cuda::value || array->device_id() != 0)
    fail("it is not on GPU 0, which MIR uses; choose that with CUDA_VISIBLE_DEVICES");
  const Extents shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  if (elementCount(shape) > 0 && !liesDensely(*array, shape))
    fail("a tensor on the GPU must be contiguous");
  return Tensor::borrowFromDevice(elementOf(*array), shape, array->data(), array);
}

nb::object toCapsule(const Tensor& tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  for (const auto& [element, code] : kDlpackTypes) {
    if (element != tensor.element()) continue;
    return nb::ndarray<>(const_cast<std::byte*>(tensor.data()), shape.size(), shape.data(),
                         ownerOf(tensor), nullptr, dtypeOf(code, element), nb::device::cuda::value)
        .cast();
  }
  fail("DLPack can't carry {}", nameOf(tensor.element()));
}

}  // namespace mir::python
