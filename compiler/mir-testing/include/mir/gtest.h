#pragma once

#include <gmock/gmock.h>

#include <ostream>

#include "mir/session.h"
#include "mir/test_case.h"
#include "mir/verifier.h"

/// GoogleTest matchers. They are all in this header, so only its users need GoogleMock.
///
///     EXPECT_THAT(tensor, mir::AgreesWith(expected));
///     EXPECT_THAT(mir::TestCase("goldens"), mir::PassesOn(backend));
namespace mir {

inline void PrintTo(const Tensor& tensor, std::ostream* out) { *out << tensor.type().toString(); }
inline void PrintTo(const TestCase& testCase, std::ostream* out) {
  *out << testCase.folder().string();
}

namespace detail {

MATCHER_P2(AgreesWith, want, tolerance,
           std::string(negation ? "differs from" : "agrees with") + " the expected tensor") {
  const Comparison comparison = compare(arg, want, tolerance);
  *result_listener << comparison.toString();
  return comparison.agrees();
}

MATCHER_P(PassesWith, runner, negation ? "fails" : "passes") {
  bool passes = true;
  for (const OutputCheck& check : arg.run(runner)) {
    if (!check.comparison.agrees()) *result_listener << '\n' << check.toString();
    passes = passes && check.comparison.agrees();
  }
  return passes;
}

MATCHER_P2(PassesOn, backend, options, negation ? "fails" : "passes") {
  const Session session(arg.model(), backend, options.load);
  for (const std::filesystem::path& dataSet : arg.dataSets()) {
    std::vector<Tensor> inputs = arg.inputs(dataSet);
    const RunOptions run = {.overrides = arg.overrides(dataSet)};
    for (const OutputCheck& check : arg.check(dataSet, session.run(inputs, run))) {
      if (check.comparison.agrees()) continue;
      // GoogleTest matches once for the answer, and again for the reason.
      if (result_listener->IsInterested()) {
        VerifyOptions feeding = options;
        for (const auto& [name, value] : run.overrides) {
          feeding.load.import.fedInitializers.push_back(name);
          inputs.push_back(value);
        }
        *result_listener << '\n'
                         << check.toString() << '\n'
                         << verifyModel(arg.model(), inputs, backend, feeding).toString();
      }
      return false;
    }
  }
  return true;
}

}  // namespace detail

inline testing::Matcher<const Tensor&> AgreesWith(const Tensor& want,
                                                  const Tolerance& tolerance = {}) {
  return detail::AgreesWith(want, tolerance);
}

/// A case whose outputs come out right from any runtime.
inline testing::Matcher<const TestCase&> PassesWith(const TestCase::Runner& runner) {
  return detail::PassesWith(runner);
}

/// A case whose outputs come out right on a Backend. If they don't, verifyModel adds the cause.
inline testing::Matcher<const TestCase&> PassesOn(const std::shared_ptr<const Backend>& backend,
                                                  const VerifyOptions& options = {}) {
  return detail::PassesOn(backend, options);
}

}  // namespace mir
