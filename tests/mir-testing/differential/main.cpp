#include <unistd.h>

#include <climits>
#include <csignal>
#include <iostream>

#include "common/model_options.h"
#include "differential.h"
#include "mir/support/format.h"
#include "mir/text.h"
#include "round_trip.h"
#include "traits.h"

namespace mir::test {
namespace {

using namespace tools;

// A crash can't be shrunk, but its seed can be told.
std::array<char, 64> lastWords = {};
size_t lastWordsLength = 0;

void reportCrash(int signal) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, lastWords.data(), lastWordsLength);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void printCounts(std::string_view title, const std::map<std::string, size_t>& counts) {
  std::cout << title << ':';
  for (const auto& [name, count] : counts) std::cout << fmt::format(" {} {};", name, count);
  std::cout << '\n';
}

class DifferentialCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("--count", count_, 1, INT_MAX, "How many graphs to compare (default: 10000)");
    arguments.option("--seed", first_, 0, INT_MAX,
                     "That of the first graph; the next has the next");
    arguments.option("--most-failures", mostFailures_, 1, INT_MAX, "When to stop (default: 5)");
    arguments.option("--reproducers", reproducers_, "The folder for a test case of each failure");
    arguments.flag("--print", prints_, "Print each graph before it runs");
    arguments.flag("--needs-traits", needsTraits_, "Fail if a trait is in too few of the graphs");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
      std::signal(signal, reportCrash);
    Differential differential(createBackend(backend_),
                              {load_.options(), backend_.precision, reproducers_});
    const Differential::Coverage& coverage = differential.coverage();
    for (const std::string_view trait : allTraits()) traits_.emplace(trait, 0);
    int failures = 0;
    uint64_t seed = first_;
    for (; coverage.graphs < static_cast<size_t>(count_) && failures < mostFailures_; ++seed) {
      lastWordsLength =
          fmt::format("CRASH at seed {}\n", seed).copy(lastWords.data(), lastWords.size());
      const std::optional<std::string> failure = test(differential, seed);
      if (!failure) continue;
      ++failures;
      std::cout << fmt::format("FAIL seed {}: {}", seed, *failure) << std::endl;
    }
    printCounts("Fired", coverage.fired);
    printCounts("Declined", coverage.declined);
    printCounts("Kernels", coverage.kernels);
    printCounts("Traits", traits_);
    std::cout << fmt::format(
        "Seeds {} to {} on {}: {} graphs, {} runs ({} with empty outputs, {} unchecked), {} "
        "failed\n",
        first_, seed - 1, backend_.name, coverage.graphs, coverage.runs, coverage.emptyRuns,
        coverage.blindRuns, failures);
    if (needsTraits_) failures += reportRareTraits(coverage.graphs);
    return failures > 0 ? kComparisonFailed : kDone;
  }

 private:
  static constexpr uint64_t kSeedsPerRoundTrip = 3;
  static constexpr size_t kMostGraphsPerTrait = 500;

  // What went wrong, if anything did.
  std::optional<std::string> test(Differential& differential, uint64_t seed) {
    const RandomCase random = randomCase(seed);
    if (prints_) std::cout << toText(random.graph) << std::endl;
    try {
      verify(random.graph);
      for (const std::string_view trait : traitsOf(random)) ++traits_[std::string(trait)];
      if (const std::optional<Differential::Failure> failure = differential.test(seed))
        return failure->difference + "\n" + failure->graph + failure->verdict.toString();
      if (seed % kSeedsPerRoundTrip == 0) checkRoundTrips(random.graph);
      return std::nullopt;
    } catch (const Error& error) {
      return fmt::format("{}\n{}", error.what(), toText(random.graph));
    }
  }

  int reportRareTraits(size_t graphs) const {
    int rare = 0;
    for (const auto& [trait, count] : traits_) {
      if (count * kMostGraphsPerTrait >= graphs) continue;
      std::cout << fmt::format("FAIL: only {} of {} graphs have the trait {}\n", count, graphs,
                               quote(trait));
      ++rare;
    }
    return rare;
  }

  int count_ = 10'000;
  int first_ = 0;
  int mostFailures_ = 5;
  bool prints_ = false;
  bool needsTraits_ = false;
  std::string reproducers_;
  LoadFlags load_;
  BackendOptions backend_;
  std::map<std::string, size_t> traits_;  // How many graphs have had each.
};

}  // namespace
}  // namespace mir::test

int main(int argc, char** argv) {
  mir::tools::Tool tool = {"mir-differential",
                           "Compares a backend with the unoptimised interpreter on random graphs.",
                           "",
                           {}};
  tool.commands.push_back({"", "", std::make_unique<mir::test::DifferentialCommand>()});
  return runTool(tool, argc, argv);
}
