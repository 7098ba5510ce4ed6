#include "values.h"

#include "memory.h"
#include "mir/support/format.h"
#include "types.h"

namespace mir::stand_in {
namespace {

Extents extentsAt(const int64_t* shape, size_t rank) {
  if (rank > kMaxRank) fail("rank {} is above the limit of {}", rank, kMaxRank);
  return rank == 0 ? Extents() : Extents(required(shape), shape + rank);
}

Tensor borrowed(void* data, size_t bytes, const Extents& shape, ElementType element) {
  const size_t needed = elementCount(shape) * bytesOf(element);
  if (bytes < needed) fail("the tensor needs {} bytes, but {} were given", needed, bytes);
  if (needed == 0) return {element, shape};
  if (reinterpret_cast<uintptr_t>(required(data)) % bytesOf(element) != 0)
    fail("the data isn't aligned for {}", nameOf(element));
  return Tensor::borrow(element, shape, data);
}

void* elementAt(Tensor& tensor, const Extents& position) {
  const Extents& shape = tensor.shape();
  if (position.size() != shape.size()) fail("the tensor has rank {}", shape.size());
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (position[axis] < 0 || position[axis] >= shape[axis])
      fail("index {} is out of range on axis {}", position[axis], axis);
    index = index * shape[axis] + position[axis];
  }
  return tensor.data() + index * bytesOf(tensor.element());
}

}  // namespace

void serveValues(OrtApi& api) {
  serve(api.CreateTensorAsOrtValue,
        [](OrtAllocator*, const int64_t* shape, size_t rank, auto type, auto out) {
          *required(out) = new OrtValue{Tensor(elementFor(type), extentsAt(shape, rank))};
        });
  serve(api.CreateTensorWithDataAsOrtValue, [](auto /*memory*/, void* data, size_t bytes,
                                               const int64_t* shape, size_t rank, auto type,
                                               auto out) {
    *required(out) = new OrtValue{borrowed(data, bytes, extentsAt(shape, rank), elementFor(type))};
  });
  serveRelease(api.ReleaseValue);

  using Given = const OrtValue*;
  const auto data = [](auto value, auto out) { *required(out) = required(value)->tensor.data(); };
  serve(api.GetTensorMutableData, data);
  serve(api.GetTensorData, data);
  serve(api.TensorAt, [](OrtValue* value, const int64_t* position, size_t rank, void** out) {
    *required(out) = elementAt(required(value)->tensor, extentsAt(position, rank));
  });
  serve(api.GetTensorSizeInBytes,
        [](Given value, size_t* out) { *required(out) = required(value)->tensor.byteSize(); });
  serve(api.GetTensorTypeAndShape, [](Given value, auto out) {
    *required(out) = new auto(typeInfoOf(required(value)->tensor.type()).tensor);
  });
  serve(api.GetTypeInfo, [](Given value, auto out) {
    *required(out) = new auto(typeInfoOf(required(value)->tensor.type()));
  });
  serve(api.GetValueType, [](Given, auto out) { *required(out) = ONNX_TYPE_TENSOR; });
  serve(api.IsTensor, [](Given, int* out) { *required(out) = 1; });
  serve(api.HasValue, [](Given, int* out) { *required(out) = 1; });
  serve(api.IsSparseTensor, [](Given, int* out) { *required(out) = 0; });
  serve(api.GetTensorMemoryInfo, [](Given, auto out) { *required(out) = hostMemory(); });
}

}  // namespace mir::stand_in
