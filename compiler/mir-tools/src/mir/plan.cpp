#include "commands.h"
#include "common/json.h"
#include "common/model_options.h"
#include "mir/dims/limits.h"
#include "mir/loading.h"
#include "mir/plan/memory_plan.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

struct Row {
  const Step* step;
  bool isFallback;
  size_t depth;  // The number of Scans, Ifs and Loops around it.
};

// Each step, followed by those of its bodies.
std::vector<Row> rowsOf(const Program& program, size_t depth = 0, std::vector<Row> rows = {}) {
  for (size_t i = 0; i < program.plan().steps.size(); ++i) {
    rows.push_back({&program.plan().steps[i], program.isFallback(i), depth});
    for (const Program& body : program.bodies(i)) rows = rowsOf(body, depth + 1, std::move(rows));
  }
  return rows;
}

// Empty unless the backend's lowering chose one.
std::string algorithmName(const Step& step, bool isFallback) {
  const BackendAlgorithm* algorithm = algorithmOf(step);
  return algorithm != nullptr && !isFallback ? algorithm->name() : "";
}

// Empty if the sum of all slots is too long a formula. A run adds up numbers instead.
std::optional<Dim> arenaBytesOf(const Program& program) {
  try {
    return program.plan().arenaBytes();
  } catch (const DimLimitError&) {
    return std::nullopt;
  }
}

std::string describeArena(const std::optional<Dim>& bytes) {
  if (!bytes) return "too long a formula to print";
  return bytes->isConstant() ? humanBytes(bytes->estimate()) : bytes->toString() + " bytes";
}

void printAsJson(const Program& program, std::string_view backend) {
  Json kernels = Json::array();
  for (const auto& [step, isFallback, depth] : rowsOf(program)) {
    kernels.push_back({{"kind", step->kind},
                       {"sources", step->origin->sources()},
                       {"fallback", isFallback},
                       {"result", step->results[0].type.toString()},
                       {"depth", depth}});
    if (const std::string algorithm = algorithmName(*step, isFallback); !algorithm.empty())
      kernels.back()["algorithm"] = algorithm;
  }
  const std::optional<Dim> arena = arenaBytesOf(program);
  printJson({{"backend", backend},
             {"kernels", kernels},
             {"arena_bytes", arena ? toJson(*arena) : Json()}});
}

void printAsText(const Program& program, std::string_view backend) {
  constexpr size_t kMostNames = 3;
  const std::vector<Row> steps = rowsOf(program);
  size_t fallbacks = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [step, isFallback, depth] = steps[i];
    const std::span<const std::string> sources = step->origin->sources();
    const size_t shown = std::min(sources.size(), kMostNames);
    if (isFallback) ++fallbacks;
    std::string kind = std::string(2 * depth, ' ') + step->kind;
    if (const std::string algorithm = algorithmName(*step, isFallback); !algorithm.empty())
      kind += " " + algorithm;
    std::cout << fmt::format(
        "{:>4}  {:<17} {:<32} {}{}{}\n", i, kind, step->results[0].type.toString(),
        quoteAll(sources.first(shown)),
        shown < sources.size() ? fmt::format(" and {} more", sources.size() - shown) : "",
        isFallback ? "  [on the host, by the interpreter]" : "");
  }
  std::cout << fmt::format("Kernels: {} on {}, {} of them left to the interpreter\nArena: {}\n",
                           steps.size(), backend, fallbacks, describeArena(arenaBytesOf(program)));
}

class PlanCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.flag("--json", json_, "Print JSON");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    const std::shared_ptr<const Backend> backend = createBackend(backend_);
    const Program program = loadProgram(model_, backend, load_.options(backend_.precision));
    if (json_) {
      printAsJson(program, backend_.name);
    } else {
      printAsText(program, backend_.name);
    }
    return kDone;
  }

 private:
  std::string model_;
  bool json_ = false;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makePlanCommand() { return std::make_unique<PlanCommand>(); }

}  // namespace mir::tools
