#include <algorithm>

#include "commands.h"
#include "common/json.h"
#include "common/model_options.h"
#include "example_inputs.h"
#include "mir/loading.h"
#include "mir/model_files.h"
#include "mir/passes/padding.h"
#include "mir/support/files.h"
#include "mir/support/read_guard.h"
#include "profiler.h"

namespace mir::tools {
namespace {

void printRows(const Profile& profile, std::string_view heading, std::span<const Work> rows) {
  std::cout << fmt::format("\n{:>10} {:>6} {:>8} {:>9} {:>7} {:>9}  {}\n", "ms", "share",
                           "launches", "GFLOP/s", "GB/s", "of limit", heading);
  for (const Work& row : rows) {
    std::cout << fmt::format("{:>10.3f} {:>5.1f}% {:>8} {:>9.1f} {:>7.1f} {:>8.0f}%  {}\n",
                             1e3 * row.seconds, 100 * row.seconds / profile.total.seconds,
                             row.launches, row.gigaflops(), row.gigabytes(), row.percentOfLimit(),
                             row.name);
  }
}

// Of the bandwidth over the most memory, which is what bounds a decoder's step.
double percentOfBandwidth(const Profile& profile) {
  if (profile.bandwidths.empty()) return 0;
  return 100 * profile.total.bytes / profile.plainSeconds / profile.bandwidths.rbegin()->second;
}

void printAsText(const Profile& profile, size_t top) {
  std::cout << fmt::format(
      "{}\nA run takes {:.3f} ms, and its kernels one by one {:.3f} ms (medians of {}).\n"
      "The limit is {:.1f} GFLOP/s",
      profile.title, 1e3 * profile.plainSeconds, 1e3 * profile.total.seconds, profile.runs,
      profile.peakFlops / 1e9);
  for (const auto& [bytes, rate] : profile.bandwidths)
    std::cout << fmt::format(", {:.1f} GB/s over {}", rate / 1e9, humanBytes(bytes));
  std::cout << fmt::format(".\nThe run reaches {:.0f}% of it.\n", profile.total.percentOfLimit());
  std::cout << fmt::format("It reads and writes {}, at {:.0f}% of the last bandwidth.\n",
                           humanBytes(profile.total.bytes), percentOfBandwidth(profile));
  if (profile.secondsWithoutPadding) {
    std::cout << fmt::format("With {}, a run on these inputs takes {:.3f} ms.\n", kSkipPaddingFlag,
                             1e3 * *profile.secondsWithoutPadding);
  }
  printRows(profile, "kind", profile.kinds);

  std::vector<Work> rows = profile.layers;
  for (Work& row : rows) row.name = quote(row.name);
  printRows(profile, "layer", rows);

  rows.clear();
  for (const auto& [work, layer, result, sources, isFallback] : profile.kernels) {
    rows.push_back(work);
    rows.back().name +=
        fmt::format(" {}{}{}{}", result, sources.empty() ? "" : " " + quote(sources[0]),
                    sources.size() > 1 ? fmt::format(" and {} more", sources.size() - 1) : "",
                    isFallback ? " [by the interpreter]" : "");
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Work& a, const Work& b) { return a.seconds > b.seconds; });
  printRows(profile, "slowest kernels", std::span(rows).first(std::min(top, rows.size())));
}

Json toJson(const Work& work, const char* key) {
  return {{key, work.name},           {"launches", work.launches},
          {"ms", 1e3 * work.seconds}, {"flops", work.flops},
          {"bytes", work.bytes},      {"gflops", work.gigaflops()},
          {"gbps", work.gigabytes()}, {"percent_of_limit", work.percentOfLimit()}};
}

Json toJson(const KernelProfile& kernel) {
  Json json = toJson(kernel.work, "kind");
  json.update({{"layer", kernel.layer},
               {"result", kernel.result},
               {"sources", kernel.sources},
               {"fallback", kernel.isFallback}});
  return json;
}

Json toJson(const Profile& profile) {
  Json json = {{"runs", profile.runs},
               {"run_ms", 1e3 * profile.plainSeconds},
               {"peak_gflops", profile.peakFlops / 1e9},
               {"bandwidths", Json::array()},
               {"percent_of_bandwidth", percentOfBandwidth(profile)},
               {"kinds", Json::array()},
               {"layers", Json::array()},
               {"kernels", Json::array()}};
  if (profile.secondsWithoutPadding)
    json["run_ms_with_skip_padding"] = 1e3 * *profile.secondsWithoutPadding;
  for (const auto& [bytes, rate] : profile.bandwidths)
    json["bandwidths"].push_back({{"bytes", bytes}, {"gbps", rate / 1e9}});
  for (const Work& work : profile.kinds) json["kinds"].push_back(toJson(work, "kind"));
  for (const Work& work : profile.layers) json["layers"].push_back(toJson(work, "layer"));
  for (const KernelProfile& kernel : profile.kernels) json["kernels"].push_back(toJson(kernel));
  return json;
}

// The Trace Event Format, with a track of kernels and one of the layers that they are in.
Json traceOf(const Profile& profile) {
  constexpr int kLayerTrack = 1;
  constexpr int kKernelTrack = 2;
  const auto label = [](const char* what, int track, const std::string& name) {
    return Json{
        {"name", what}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
  };
  const auto slice = [](const std::string& name, int track, double start, double end) {
    return Json{{"name", name}, {"ph", "X"},         {"pid", 1},
                {"tid", track}, {"ts", 1e6 * start}, {"dur", 1e6 * (end - start)}};
  };
  Json events = {label("process_name", 0, profile.title),
                 label("thread_name", kLayerTrack, "Layers"),
                 label("thread_name", kKernelTrack, "Kernels")};
  std::vector<Profile::Event> launches = profile.events;
  std::sort(launches.begin(), launches.end(),
            [](const auto& a, const auto& b) { return a.start < b.start; });
  const std::string* layer = nullptr;
  double layerStart = 0;
  double layerEnd = 0;
  for (const auto& [position, start, seconds] : launches) {
    const KernelProfile& kernel = profile.kernels[position];
    events.push_back(slice(kernel.work.name, kKernelTrack, start, start + seconds));
    events.back()["args"] = toJson(kernel);
    if (start < layerEnd) continue;  // It is in a body.
    if (layer != nullptr && *layer != kernel.layer)
      events.push_back(slice(*layer, kLayerTrack, layerStart, layerEnd));
    if (layer == nullptr || *layer != kernel.layer) layerStart = start;
    layer = &kernel.layer;
    layerEnd = start + seconds;
  }
  if (layer != nullptr) events.push_back(slice(*layer, kLayerTrack, layerStart, layerEnd));
  return {{"traceEvents", events}};
}

bool asksForSkipPadding(const Remark& remark) {
  return remark.rule == kSkipPaddingRule &&
         remark.reason.find(kSkipPaddingFlag) != std::string::npos;
}

class ProfileCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.option("--html", page_, "Write a page with a roofline and what was and wasn't fused");
    arguments.option("--trace", trace_, "Write a trace that Perfetto opens");
    arguments.flag("--json", json_, "Print JSON");
    arguments.option("--top", top_, 0, INT_MAX,
                     "How many of the slowest kernels to list (default: 10)");
    arguments.option("--seconds", seconds_, "How long to repeat the run (default: 1)");
    inputs_.declare(arguments);
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    load_.feed(inputs_.fedInitializers(model_));
    const std::shared_ptr<const Backend> backend = createBackend(backend_);
    const Session session = load_.openUnfused(model_);
    const std::vector<Tensor> inputs = inputs_.read(session, model_);
    checkOutputs();
    const LoadOptions asked = load_.options(backend_.precision);
    Graph graph = importFor(model_, inputs, asked.import);
    std::vector<Remark> remarks;
    LoadOptions options = asked;
    options.explain = [&](const Remark& remark) {
      remarks.push_back(remark);
      if (asked.explain) asked.explain(remark);
    };
    Profile profile =
        withErrorContext([&] { return model_; },
                         [&] {
                           return measure(compileGraph(std::move(graph), backend, options), inputs,
                                          backend, seconds_);
                         });
    if (std::any_of(remarks.begin(), remarks.end(), asksForSkipPadding)) {
      LoadOptions skipping = asked;
      skipping.skipPadding = true;
      skipping.explain = {};
      const Program program =
          compileGraph(importFor(model_, inputs, asked.import), backend, skipping);
      profile.secondsWithoutPadding = timeRuns(program, inputs, seconds_ / 2);
    }
    profile.remarks = std::move(remarks);
    profile.title = fmt::format("{} on {}", model_, backend_.name);
    if (!inputs.empty())
      profile.title += fmt::format(", with {} of {}", quote(session.inputNames()[0]),
                                   inputs[0].type().toString());

    if (json_) {
      printJson(toJson(profile));
    } else {
      printAsText(profile, top_);
    }
    if (!page_.empty())
      writeFileAtomically(page_, [&](std::ostream& out) { writePage(profile, out); });
    if (!trace_.empty())
      writeFileAtomically(trace_, [&](std::ostream& out) { printJson(traceOf(profile), out); });
    return kDone;
  }

 private:
  void checkOutputs() const {
    namespace fs = std::filesystem;
    if (page_.empty() && trace_.empty()) return;
    protectModelFiles(model_);
    ReadGuard::checkOutput(page_);
    ReadGuard::checkOutput(trace_);
    if (page_.empty() || trace_.empty() || fs::is_other(page_)) return;
    if (fs::weakly_canonical(fs::absolute(page_)) == fs::weakly_canonical(fs::absolute(trace_)))
      fail("--trace would overwrite {}, which --html writes", page_);
  }

  std::string model_;
  std::string page_;
  std::string trace_;
  bool json_ = false;
  int top_ = 10;
  double seconds_ = 1;
  ExampleInputFlags inputs_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeProfileCommand() { return std::make_unique<ProfileCommand>(); }

}  // namespace mir::tools
