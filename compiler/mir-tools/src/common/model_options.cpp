#include "common/model_options.h"

#include <charconv>
#include <iostream>

#include "mir/loading.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

void printRemark(const Remark& remark) {
  const auto& [rule, sources, reason] = remark;
  const std::string where = sources.empty() ? "(no named node)" : quoteAll(sources);
  std::cerr << (reason.empty() ? fmt::format("fired     {}: {}\n", rule, where)
                               : fmt::format("declined  {}: {}: {}\n", rule, where, reason));
}

}  // namespace

void LoadFlags::declareImport(Arguments& arguments) {
  arguments.option("--dim", dimensions_, "Fix a dynamic dimension: NAME=N");
}

void LoadFlags::declare(Arguments& arguments) {
  arguments.option("-O", level_, 0, 1, "-O0 only imports, and runs no pass");
  declareImport(arguments);
  arguments.option("--disable-pass", disabledPasses_, "Leave out one pass");
  arguments.option(
      "--keep-float", keptInFloat_,
      "With --precision int8 or int4, leave this node's layer in float; * matches any text");
  arguments.flag("--skip-padding", skipsPadding_,
                 "Don't compute padded positions, and give 0 for them");
  arguments.flag("--explain", explain_,
                 "Print each rule that fired, and why each near miss did not");
}

LoadOptions LoadFlags::options(const std::string& precision) const {
  LoadOptions options = {
      .optimize = level_ > 0, .disabledPasses = disabledPasses_, .keepInFloat = keptInFloat_};
  options.import.fedInitializers = fedInitializers_;
  options.skipPadding = skipsPadding_;
  options.warn = [](const std::string& message) { std::cerr << "warning: " << message << '\n'; };
  if (explain_) options.explain = printRemark;
  for (const std::string& text : dimensions_) {
    const size_t equals = text.rfind('=');
    const char* end = text.data() + text.size();
    int64_t value = -1;
    if (equals == std::string::npos ||
        std::from_chars(text.data() + equals + 1, end, value).ptr != end || value < 0) {
      fail("--dim takes NAME=N with N at least 0, not {}", quote(text));
    }
    options.import.dimensions.set(text.substr(0, equals), value);
  }
  return withPrecision(std::move(options), precision);
}

Session LoadFlags::openUnfused(const std::string& path) const {
  return Session(path, {.name = "interpreter"}, {.optimize = false, .import = options().import});
}

void declarePrecisionFlag(Arguments& arguments, std::string& precision) {
  arguments.option(
      "--precision", precision,
      "The arithmetic of products (default: the model's own); int8 and int4 quantise it",
      {"f32", "bf16", "f16", "tf32", "int8", "int4"});
}

void declareBackendFlags(Arguments& arguments, BackendOptions& options) {
  constexpr int kMostThreads = 1024;
  arguments.option("--backend", options.name, "Where to run (default: cpu)",
                   {"cpu", "interpreter", "cuda"});
  arguments.option("--threads", options.threads, 0, kMostThreads,
                   "CPU threads (default: all that are allowed)");
  declarePrecisionFlag(arguments, options.precision);
}

}  // namespace mir::tools
