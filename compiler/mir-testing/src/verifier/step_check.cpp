// Checks each step of a real run on the operands that the backend itself made.

#include <algorithm>
#include <cmath>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"
#include "mir/plan/memory_plan.h"
#include "mir/runtime/compilation.h"
#include "mir/support/format.h"
#include "rounding/wide_float16.h"
#include "verifier/checks.h"

namespace mir::checking {
namespace {

// A kernel may have converted its results as it stored them.
Judgement judgeOp(const Op& op, const Tensors& operands, const Tensors& got, Noise noise) {
  Graph graph;
  for (const Tensor& operand : operands) graph.addInput("", operand.type());
  const Operation& operation = graph.add(op, valuesOf(graph.inputs())).producer();
  for (size_t i = 0; i < got.size(); ++i)
    graph.addOutput("", cast(operation.result(i), got[i].element()));
  return judge(graph, operands, got, noise);
}

bool hasNaN(const Tensor& tensor) {
  const std::vector<double> values = realsOf(tensor);
  return std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

// The largest difference, relative to the largest element.
double distanceBetween(const Tensor& got, const Tensor& want) {
  const std::vector<double> a = realsOf(got);
  const std::vector<double> b = realsOf(want);
  double difference = 0;
  double size = 0;
  if (a.size() != b.size()) return 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i] - b[i])) continue;
    difference = std::max(difference, std::abs(a[i] - b[i]));
    size = std::max({size, std::abs(a[i]), std::abs(b[i])});
  }
  return size > 0 ? difference / size : 0;
}

// One trip through one plan.
class Trip {
 public:
  Trip(const ObservedStep& first, Noise noise) : plan_(memoryOf(first.plan)), noise_(noise) {
    lastReads_.resize(plan_.buffers.size());
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      for (const View& view : plan_.steps[i].operands) lastReads_[view.buffer] = i;
    }
    for (const size_t buffer : plan_.outputBuffers) lastReads_[buffer] = plan_.steps.size();
    for (const NamedValue& input : first.step().origin->graph().inputs()) {
      const View& view = plan_.views.at(input.value.output());
      live_.emplace_back(view, first.read(view), "an input");
      values_.set(input.value, live_.back().contents);
    }
  }

  Values& values() { return values_; }

  // Nothing unless the step completed an operation of the graph.
  std::optional<Judgement> check(const ObservedStep& observed) {
    const Step& step = observed.step();
    values_.bindings = observed.bindings;
    try {
      observed.run();
    } catch (const Error& error) {
      throw blame(Fault::Kind::Kernel, observed, error.what());
    }
    values_.bindings = observed.bindings;
    checkMemory(observed);
    if (step.kind == "Copy" || step.kind == "Concat") checkAlone(observed);
    const bool isLastPart = step.kind != "Concat" || observed.index + 1 == plan_.steps.size() ||
                            plan_.steps[observed.index + 1].origin != step.origin ||
                            plan_.steps[observed.index + 1].kind != step.kind;
    if (step.kind == "Copy" || !isLastPart) return std::nullopt;
    return checkOperation(observed);
  }

 private:
  // A result that a later step will read.
  struct Live {
    Live(View where, Tensor tensor, std::string what)
        : view(std::move(where)), contents(std::move(tensor)), name(std::move(what)) {}
    View view;
    Tensor contents;
    std::string name;
  };

  Finding blame(Fault::Kind kind, const ObservedStep& observed, const std::string& detail) {
    const Step& step = observed.step();
    std::string where =
        fmt::format("step {}, which writes {}", observed.index, step.results[0].type.toString());
    if (const BackendAlgorithm* algorithm = algorithmOf(step))
      where += " and was lowered to " + algorithm->name();
    const Fault fault = {.kind = kind,
                         .name = step.kind,
                         .sources = step.origin->sources(),
                         .detail = where + ": " + detail};
    return findingAt(fault, resultsOf(*step.origin), values_);
  }

  void checkMemory(const ObservedStep& observed) {
    std::erase_if(live_,
                  [&](const Live& each) { return lastReads_[each.view.buffer] <= observed.index; });
    for (const Live& each : live_) {
      const Tensor now = observed.read(each.view);
      if (now == each.contents) continue;
      throw blame(Fault::Kind::Kernel, observed,
                  fmt::format("it overwrote {}, which is still needed: {}", each.name,
                              compare(now, each.contents, {0, 0}).toString()));
    }
    for (const View& view : observed.step().results)
      live_.emplace_back(view, observed.read(view),
                         "the result of " + observed.step().origin->describe());
  }

  // The kernel by itself, on whatever its views hold.
  void checkAlone(const ObservedStep& observed) {
    const Step& step = observed.step();
    Tensors operands;
    Tensors results;
    for (const View& view : step.operands) operands.push_back(observed.read(view));
    for (const View& view : step.results) results.push_back(observed.read(view));
    // A copy's formula has the types in memory. Other kernels convert as they load.
    if (step.kind != "Copy" && step.kind != "Concat") {
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = convertedTo(step.origin->operand(i).element(), operands[i]);
    }
    const std::optional<Comparison> divergence =
        judgeOp(substitute(step.op, observed.bindings), operands, results, noise_).divergence;
    if (!divergence) return;
    const bool makesNaN =
        hasNaN(results[0]) && std::none_of(operands.begin(), operands.end(), hasNaN);
    throw blame(Fault::Kind::Kernel, observed,
                divergence->toString() + (makesNaN ? "; its operands hold no NaN" : ""));
  }

  // The graph's operation, which covers the planner's views and copies as well.
  Judgement checkOperation(const ObservedStep& observed) {
    const Operation& operation = *observed.step().origin;
    Tensors got;
    for (const Value result : resultsOf(operation))
      got.push_back(observed.read(plan_.views.at(result.output())));
    // The interpreter itself runs these, and the steps of their bodies have been checked.
    Judgement judgement;
    if (!isDynamic(operation.op()) && !drawsRandomNumbers(operation)) {
      judgement = judgeOp(substitute(operation.op(), observed.bindings),
                          values_.of(operation.operands()), got, noise_);
    }
    if (judgement.divergence) {
      // The kernel is to blame if it is wrong by itself too.
      if (bodiesOf(operation.op()).empty()) checkAlone(observed);
      throw blame(Fault::Kind::Plan, observed, judgement.divergence->toString());
    }
    for (size_t i = 0; i < got.size(); ++i)
      values_.set(operation.result(i), convertedTo(operation.result(i).element(), got[i]));
    return judgement;
  }

  static bool drawsRandomNumbers(const Operation& operation) {
    if (kindOf(operation.op()) == OpKind::Random) return true;
    const auto* scan = operation.as<ops::Scan>();
    return scan != nullptr && isRandom(*scan->body);
  }

  const MemoryPlan& plan_;
  Noise noise_;
  Values values_;
  std::vector<size_t> lastReads_;  // By buffer.
  std::vector<Live> live_;
};

// A faulty kernel may write to its operands.
Tensors copiesOf(std::span<const Tensor> tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) copies.push_back(tensor.clone());
  return copies;
}

[[noreturn]] void failOutput(const std::string& name, const std::string& detail) {
  throw Finding{
      {Fault::Kind::Plan, "output", {}, fmt::format("output {} {}", quote(name), detail)}};
}

// A backend may replay a recording of its launches, or keep state by mistake.
void checkPlainRuns(Context& context, const Graph& graph, std::span<const Tensor> inputs,
                    const Tensors& observed, Noise noise) {
  constexpr int kRuns = 3;
  const Tensors copies = copiesOf(inputs);
  for (int run = 0; run < kRuns; ++run) {
    const Tensors outputs = context.run(copies);
    if (outputs == observed) continue;
    if (const auto divergence = judge(graph, inputs, outputs, noise).divergence) {
      throw Finding{{Fault::Kind::Plan,
                     "repeated run",
                     {},
                     fmt::format("run {} differs, although the first was right: {}", run + 2,
                                 divergence->toString())}};
    }
  }
}

// Finds the step at which the distance from the interpreter's run grows most.
class DriftWatch {
 public:
  void see(const Step& step, const Tensor& got, const Tensor& want) {
    const double distance = distanceBetween(got, want);
    if (distance / furthest_ > steepest_) {
      steepest_ = distance / furthest_;
      amplifier_ = fmt::format("{} ({}), from {:.1e} to {:.1e} of the largest element", step.kind,
                               step.origin->describe(), furthest_, distance);
    }
    furthest_ = std::max(furthest_, distance);
  }

  const std::string& amplifier() const { return amplifier_; }

 private:
  double furthest_ = epsilonOf(ElementType::F32);
  double steepest_ = 1;
  std::string amplifier_;
};

void checkDelivery(const Graph& graph, const Tensors& outputs, Values& computed) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value] = graph.outputs()[i];
    const Tensor want = computed.of(value);
    if (outputs[i] == want) continue;
    failOutput(name,
               "is not what its step computed: " + compare(outputs[i], want, {0, 0}).toString());
  }
}

const Operation& producerBehindViews(Value value) {
  while (isView(value.producer().op()) || isAbsorbedCast(value.producer()))
    value = value.producer().operand(0);
  return value.producer();
}

}  // namespace

StepReport checkSteps(Graph graph, std::span<const Tensor> inputs,
                      const std::shared_ptr<const Backend>& backend, Noise noise, Values reference,
                      Tally& tally) {
  const Program program = compileProgram(std::move(graph), backend, evaluateOp, {});
  std::map<const Plan*, Trip> trips;
  std::set<const Operation*> blindSpots;
  DriftWatch drift;
  const auto observer = [&](const ObservedStep& observed) {
    if (observed.index == 0) trips.erase(&observed.plan);
    Trip& trip = trips.try_emplace(&observed.plan, observed, noise).first->second;
    const Step& step = observed.step();
    const std::optional<Judgement> judgement = trip.check(observed);
    if (judgement && judgement->checkedNothing()) {
      blindSpots.insert(step.origin);
    } else {
      ++tally.steps;
    }
    if (!judgement) return;
    tally.noteUnchecked(
        fmt::format("step {}, {} ({})", observed.index, quote(step.kind), step.origin->describe()),
        *judgement);
    const Value result = step.origin->result();
    if (&observed.plan == &program.plan() && reference.knows(result))
      drift.see(step, trip.values().of(result), reference.of(result));
  };
  Context context(program);
  StepReport report = {.outputs = context.observe(copiesOf(inputs), observer)};
  report.amplifier = drift.amplifier();
  for (const NamedValue& output : program.graph().outputs())
    report.isUnchecked.push_back(blindSpots.contains(&producerBehindViews(output.value)));

  if (const auto whole = trips.find(&program.plan()); whole != trips.end())
    checkDelivery(program.graph(), report.outputs, whole->second.values());
  if (!isRandom(program.graph()))
    checkPlainRuns(context, program.graph(), inputs, report.outputs, noise);
  return report;
}

}  // namespace mir::checking
