#include "faults.h"
#include "mir/golden.h"
#include "mir/support/files.h"

namespace mir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Reproducer, DoesNotReplaceTheModelThatIsVerified) {
  constexpr std::string_view kText = R"(
    input %x: f32[2, 4]
    %e = Exp %x
    %y = Softmax %e {axis = 1})";
  const Scratch scratch;
  const Tensors inputs = makeInputs(graphOf(kText));
  writeGolden(modelOf(kText), inputs, scratch.path);
  const std::filesystem::path model = scratch.path / "model.mir";
  const std::string before(mapFile(model).bytes);
  const auto backend = std::make_shared<FaultyBackend>(
      "Softmax", changing<ops::Softmax>([](ops::Softmax& op) { op.axis = 0; }));

  const Verdict verdict = verifyModel(model, inputs, backend, {.reproducer = scratch.path});
  EXPECT_THAT(verdict.toString(), HasSubstr("FAULT in the kernel 'Softmax'"));
  EXPECT_THAT(verdict.notes, ElementsAre(HasSubstr("model.mir, which is being read")));
  EXPECT_EQ(mapFile(model).bytes, before);

  // The folder is the reproducer's to replace when the model comes from elsewhere.
  EXPECT_THAT(verifyModel(modelOf(kText), inputs, backend, {.reproducer = scratch.path}).toString(),
              HasSubstr("reproducer: " + scratch.path.string()));
}

}  // namespace
}  // namespace mir::test
