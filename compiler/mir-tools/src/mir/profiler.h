#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mir/passes.h"
#include "mir/program.h"

namespace mir::tools {

/// What some kernels did in one run.
struct Work {
  std::string name;
  size_t launches = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  /// The time that the machine's limits allow.
  double leastSeconds = 0;

  double gigaflops() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }
  double gigabytes() const { return seconds > 0 ? bytes / seconds / 1e9 : 0; }
  double percentOfLimit() const { return seconds > 0 ? 100 * leastSeconds / seconds : 0; }
  void add(const Work& other);
};

/// One step of the plan, or of a body. `work.name` is its kind.
struct KernelProfile {
  Work work;
  std::string layer;
  std::string result;
  std::vector<std::string> sources;
  bool isFallback = false;
};

struct Profile {
  std::string title;
  size_t runs = 0;
  /// Of a run that nothing observes.
  double plainSeconds = 0;
  /// Of such a run with --skip-padding, if that flag would make a difference.
  std::optional<double> secondsWithoutPadding;
  std::vector<KernelProfile> kernels;
  Work total;
  std::vector<Work> kinds;   ///< The slowest first.
  std::vector<Work> layers;  ///< In the model's order.

  /// The backend's best: on a large product, and on streams of each size in bytes.
  double peakFlops = 0;
  std::map<double, double> bandwidths;

  /// The launches of the last run.
  struct Event {
    size_t kernel;
    double start;
    double seconds;
  };
  std::vector<Event> events;

  std::vector<Remark> remarks;
};

/// Repeats the run for about this long, and gives each kernel its median time.
Profile measure(const Program& program, std::span<const Tensor> inputs,
                const std::shared_ptr<const Backend>& backend, double seconds);

/// The median of the runs that fit in about this long.
double timeRuns(const Program& program, std::span<const Tensor> inputs, double seconds);

/// One HTML page that loads nothing.
void writePage(const Profile& profile, std::ostream& out);

}  // namespace mir::tools
