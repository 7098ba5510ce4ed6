#include "round_trip.h"

#include <unistd.h>

#include <fstream>

#include "mir/binary.h"
#include "mir/interpreter.h"
#include "mir/ops/traits.h"
#include "mir/passes.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir::test {
namespace {

// Equal texts don't show what the printer loses, such as an integer's last digits.
void checkSameAttributes(const Graph& got, const Graph& want) {
  const std::vector<Operation*> read = got.operations();
  const std::vector<Operation*> written = want.operations();
  if (read.size() != written.size()) fail("{} operations became {}", written.size(), read.size());
  for (size_t i = 0; i < read.size(); ++i) {
    const std::vector<Body> bodies = bodiesOf(written[i]->op());
    for (size_t k = 0; k < bodies.size(); ++k)
      checkSameAttributes(*bodiesOf(read[i]->op()).at(k), *bodies[k]);
    if (bodies.empty() && !sameOp(read[i]->op(), written[i]->op()))
      fail("operation {}, {}, has changed", i, written[i]->describe());
  }
}

Graph throughFile(const Graph& graph) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("mir-differential-{}.mir", getpid());
  const std::shared_ptr<void> remover(nullptr, [&](void* /*none*/) { unlink(path.c_str()); });
  std::ofstream out(path, std::ios::binary);
  writeBinary(graph, out);
  out.close();
  return readBinary(path);
}

void checkRoundTrip(const Graph& graph) {
  const std::string text = toText(graph);
  const auto check = [&](const Graph& read) {
    checkSameAttributes(read, graph);
    if (toText(read) != text) fail("it became\n{}from\n{}", toText(read), text);
  };
  withErrorContext([] { return "as text"; }, [&] { check(parseText(text)); });
  withErrorContext([] { return "as a .mir file"; }, [&] { check(throughFile(graph)); });
}

}  // namespace

void checkRoundTrips(const Graph& graph) {
  checkRoundTrip(graph);
  Graph optimized = graph.clone();
  optimize(optimized, standardRules(evaluateOp));
  withErrorContext([] { return "after the rules"; }, [&] { checkRoundTrip(optimized); });
}

}  // namespace mir::test
