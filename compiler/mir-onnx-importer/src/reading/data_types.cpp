#include "reading/data_types.h"

#include <algorithm>
#include <array>

#include "mir/support/format.h"

namespace mir::onnx {
namespace {

struct DataType {
  std::string_view name;
  std::optional<ElementType> element = {};
};

// By TensorProto.DataType number. The installed schema may be older than this list.
constexpr auto kDataTypes = std::to_array<DataType>({
    {"UNDEFINED"},
    {"FLOAT", ElementType::F32},
    {"UINT8", ElementType::U8},
    {"INT8", ElementType::I8},
    {"UINT16", ElementType::U16},
    {"INT16", ElementType::I16},
    {"INT32", ElementType::I32},
    {"INT64", ElementType::I64},
    {"STRING"},
    {"BOOL", ElementType::Bool},
    {"FLOAT16", ElementType::F16},
    {"DOUBLE", ElementType::F64},
    {"UINT32", ElementType::U32},
    {"UINT64", ElementType::U64},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", ElementType::BF16},
    {"FLOAT8E4M3FN", ElementType::F8E4M3FN},
    {"FLOAT8E4M3FNUZ", ElementType::F8E4M3FNUZ},
    {"FLOAT8E5M2", ElementType::F8E5M2},
    {"FLOAT8E5M2FNUZ", ElementType::F8E5M2FNUZ},
    {"UINT4", ElementType::U4},
    {"INT4", ElementType::I4},
    {"FLOAT4E2M1", ElementType::F4E2M1},
    {"FLOAT8E8M0", ElementType::F8E8M0},
    {"UINT2", ElementType::U2},
    {"INT2", ElementType::I2},
    {"FLOAT6E2M3", ElementType::F6E2M3},
    {"FLOAT6E3M2", ElementType::F6E3M2},
});

bool isKnown(int64_t dataType) { return dataType >= 0 && dataType < std::ssize(kDataTypes); }

}  // namespace

int32_t dataTypeOf(ElementType element) {
  const auto isIt = [&](const DataType& type) { return type.element == element; };
  return static_cast<int32_t>(std::find_if(kDataTypes.begin(), kDataTypes.end(), isIt) -
                              kDataTypes.begin());
}

std::string_view dataTypeName(int64_t dataType) {
  return isKnown(dataType) ? kDataTypes[dataType].name : "UNDEFINED";
}

ElementType elementTypeOf(int64_t dataType) {
  if (!isKnown(dataType)) fail("the element type {} is unknown", dataType);
  const DataType& type = kDataTypes[dataType];
  if (!type.element) fail("the element type {} is not supported", type.name);
  return *type.element;
}

ElementType elementTypeOf(const std::string& dataTypeName) {
  for (int64_t number = 0; number < std::ssize(kDataTypes); ++number) {
    if (kDataTypes[number].name == dataTypeName) return elementTypeOf(number);
  }
  fail("the element type {} is unknown", quote(dataTypeName));
}

}  // namespace mir::onnx
