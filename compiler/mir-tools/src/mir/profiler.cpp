#include "profiler.h"

#include <algorithm>
#include <cmath>

#include "clock.h"
#include "machine_limits.h"
#include "step_costs.h"

namespace mir::tools {
namespace {

double medianOf(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// "/encoder/layer.3/output/MatMul" and "encoder.layer.3.output.bias" are in a numbered layer, and
// "/pooler/dense/Gemm" is in its first scope.
std::string scopeOf(const std::string& name, char separator) {
  const size_t last = name.rfind(separator);
  if (last == std::string::npos || last == 0) return "";
  for (size_t i = 1; i < last; ++i) {
    const size_t end = name.find_first_not_of("0123456789", i);
    if (end > i && (name[i - 1] == '.' || name[i - 1] == separator) && name[end] == separator)
      return name.substr(0, end);
  }
  return name.substr(0, name.find(separator, 1));
}

// Some exporters number their nodes, and keep the modules' names only on the weights.
std::string layerOf(const Operation& operation) {
  const std::vector<std::string>& sources = operation.sources();
  std::map<std::string, int> votes;
  std::string layer;
  for (const std::string& source : sources) {
    const std::string scope = scopeOf(source, '/');
    if (!scope.empty() && ++votes[scope] > votes[layer]) layer = scope;
  }
  for (const Value operand : operation.operands()) {
    if (layer.empty() && operand.definedBy<ops::Constant>() != nullptr)
      layer = scopeOf(operand.name(), '.');
  }
  return layer;
}

// Caches make small streams faster, so the limit depends on how much is in play.
double bandwidthFor(double bytes, Profile& profile, const std::shared_ptr<const Backend>& backend) {
  double size = 256 << 10;
  while (size * 2 < bytes && size < (256 << 20)) size *= 4;
  if (!profile.bandwidths.contains(size))
    profile.bandwidths[size] = measureBandwidth(size, backend);
  return profile.bandwidths[size];
}

void addTo(std::vector<Work>& groups, const std::string& name, const Work& work) {
  auto group = std::find_if(groups.begin(), groups.end(),
                            [&](const Work& each) { return each.name == name; });
  if (group == groups.end()) group = groups.insert(group, {name});
  group->add(work);
}

std::vector<double> repeatRuns(Context& context, std::span<const Tensor> inputs, double seconds,
                               const std::function<void()>& afterEach) {
  constexpr size_t kFewestRuns = 3;
  constexpr size_t kMostRuns = 1000;
  std::vector<double> times;
  const Clock::time_point began = Clock::now();
  while (times.size() < kFewestRuns ||
         (secondsSince(began) < seconds && times.size() < kMostRuns)) {
    const Clock::time_point start = Clock::now();
    context.run(inputs);
    times.push_back(secondsSince(start));
    afterEach();
  }
  return times;
}

class Profiler {
 public:
  Profiler(const Program& program, std::span<const Tensor> inputs)
      : context_(program), inputs_(inputs) {}

  Profile measure(const std::shared_ptr<const Backend>& backend, double seconds) && {
    context_.observe(inputs_, [&](const ObservedStep& observed) { count(observed); });
    const std::vector<double> plain = repeatRuns(context_, inputs_, seconds, [&] { timeOneRun(); });
    profile_.runs = plain.size();
    profile_.plainSeconds = medianOf(plain);
    summarise(backend);
    return std::move(profile_);
  }

 private:
  struct Tally {
    double weights = 0;
    std::vector<double> seconds;  // For each run.
  };

  size_t positionOf(const ObservedStep& observed) {
    const Step& step = observed.step();
    const auto [entry, isNew] = positions_.try_emplace(&step, tallies_.size());
    if (isNew) {
      tallies_.push_back({0, std::vector<double>(timedRuns_)});
      profile_.kernels.push_back(
          {{step.kind}, layerOf(*step.origin), "", step.origin->sources(), observed.isFallback});
    }
    return entry->second;
  }

  void count(const ObservedStep& observed) {
    const size_t position = positionOf(observed);
    observed.run();
    KernelProfile& kernel = profile_.kernels[position];
    const auto [bytes, weights] = trafficOf(observed);
    kernel.work.add({"", 1, 0, flopsOf(observed.step(), observed.bindings), bytes});
    tallies_[position].weights = weights;
    Type result = observed.step().results[0].type;
    for (Dim& extent : result.shape) extent = extent.substitute(observed.bindings);
    kernel.result = result.toString();
  }

  // A step with a body is charged only what its body's steps are not.
  void timeOneRun() {
    ++timedRuns_;
    for (Tally& tally : tallies_) tally.seconds.push_back(0);
    profile_.events.clear();
    const Clock::time_point began = Clock::now();
    double charged = 0;
    context_.observe(inputs_, [&](const ObservedStep& observed) {
      const size_t position = positionOf(observed);
      const double before = charged;
      const double start = secondsSince(began);
      observed.run();
      const double seconds = secondsSince(began) - start;
      profile_.events.push_back({position, start, seconds});
      tallies_[position].seconds.back() += seconds - (charged - before);
      charged = before + seconds;
    });
  }

  void summarise(const std::shared_ptr<const Backend>& backend) {
    profile_.peakFlops = measurePeakFlops(backend);
    // Between two readings of a weight, all the others pass through the caches.
    double allWeights = 0;
    for (const Tally& tally : tallies_) allWeights += tally.weights;
    std::string layer;
    for (size_t i = 0; i < tallies_.size(); ++i) {
      KernelProfile& kernel = profile_.kernels[i];
      Work& work = kernel.work;
      work.seconds = medianOf(tallies_[i].seconds);
      const double launches = std::max<size_t>(work.launches, 1);
      const double weights = tallies_[i].weights * launches;
      const double rest = std::max(work.bytes - weights, 0.0);
      work.leastSeconds = std::max(work.flops / profile_.peakFlops,
                                   weights / bandwidthFor(allWeights, profile_, backend) +
                                       rest / bandwidthFor(rest / launches, profile_, backend));
      // A kernel that names no layer is in that of the one before.
      if (!kernel.layer.empty()) layer = kernel.layer;
      kernel.layer = !layer.empty() || kernel.sources.empty() ? layer : kernel.sources[0];
      profile_.total.add(work);
      addTo(profile_.kinds, work.name, work);
      addTo(profile_.layers, kernel.layer, work);
    }
    std::stable_sort(profile_.kinds.begin(), profile_.kinds.end(),
                     [](const Work& a, const Work& b) { return a.seconds > b.seconds; });
  }

  Context context_;
  std::span<const Tensor> inputs_;
  Profile profile_;
  std::map<const Step*, size_t> positions_;
  std::vector<Tally> tallies_;
  size_t timedRuns_ = 0;
};

}  // namespace

void Work::add(const Work& other) {
  launches += other.launches;
  seconds += other.seconds;
  flops += other.flops;
  bytes += other.bytes;
  leastSeconds += other.leastSeconds;
}

double timeRuns(const Program& program, std::span<const Tensor> inputs, double seconds) {
  Context context(program);
  return medianOf(repeatRuns(context, inputs, seconds, [] {}));
}

Profile measure(const Program& program, std::span<const Tensor> inputs,
                const std::shared_ptr<const Backend>& backend, double seconds) {
  return Profiler(program, inputs).measure(backend, seconds);
}

}  // namespace mir::tools
