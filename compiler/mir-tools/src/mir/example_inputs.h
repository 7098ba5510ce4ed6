#pragma once

#include <climits>

#include "common/tensor_files.h"
#include "mir/golden.h"
#include "mir/support/format.h"

namespace mir::tools {

/// The user's inputs if any are given, and otherwise seeded ones.
class ExampleInputFlags {
 public:
  void declare(Arguments& arguments) {
    given_.declare(arguments);
    arguments.option("--seed", seed_, 0, INT_MAX,
                     "For the inputs that are made up if none are given");
  }

  std::vector<std::string> fedInitializers(const ModelSource& model) const {
    return given_.fedInitializers(model);
  }

  std::vector<Tensor> read(const Session& session, const std::string& model) const {
    if (given_.isGiven()) return given_.read(session);
    if (session.graph() == nullptr)
      fail("{}: its structure depends on its inputs, so give --inputs", model);
    return withErrorContext([&] { return model; },
                            [&] { return makeInputs(*session.graph(), seed_); });
  }

 private:
  InputFlags given_;
  int seed_ = 0;
};

inline std::string describeInputs(const Session& session, std::span<const Tensor> inputs) {
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i)
    text +=
        fmt::format("input {}: {}\n", quote(session.inputNames()[i]), inputs[i].type().toString());
  return text;
}

}  // namespace mir::tools
