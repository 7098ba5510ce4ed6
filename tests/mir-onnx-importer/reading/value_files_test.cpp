#include <sstream>

#include "mir/onnx/importer.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

TEST(ValueFiles, ASequencePastTheLimitOfProtobufIsNotWritten) {
  // The items share their memory, and come to just over 2 GiB.
  const std::vector items(513, Tensor(ElementType::F32, {1 << 20}));
  const Tensor sequence = Tensor::holding(Container::Sequence, ElementType::F32, items);
  std::ostringstream out;
  EXPECT_THAT([&] { onnx::writeValue(sequence, "y", out); },
              refusesWith("'y' is too large for protobuf"));
  EXPECT_EQ(out.tellp(), 0);
}

}  // namespace
}  // namespace mir::test
