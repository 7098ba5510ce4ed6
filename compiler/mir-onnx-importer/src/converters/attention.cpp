#include "converters/converters.h"

namespace mir::onnx {

std::vector<Converter> attentionConverters() { return {}; }

}  // namespace mir::onnx
