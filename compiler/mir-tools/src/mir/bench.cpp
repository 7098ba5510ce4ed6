#include <sys/resource.h>

#include <algorithm>

#include "clock.h"
#include "commands.h"
#include "common/json.h"
#include "common/model_options.h"
#include "example_inputs.h"
#include "mir/decoder_session.h"
#include "mir/language_model.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

double millisecondsSince(Clock::time_point start) { return 1e3 * secondsSince(start); }

int64_t peakResidentBytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;  // It counts KiB.
}

// The milliseconds of each run, repeated for about this long.
std::vector<double> timeRuns(const Session& session, const std::vector<Tensor>& inputs,
                             double seconds) {
  constexpr size_t kFewestRuns = 4;
  constexpr size_t kMostRuns = 1'000'000;
  std::vector<double> times;
  const Clock::time_point began = Clock::now();
  const auto hasTime = [&] { return secondsSince(began) < seconds && times.size() < kMostRuns; };
  while (times.size() < kFewestRuns || hasTime()) {
    const Clock::time_point before = Clock::now();
    session.run(inputs);
    times.push_back(millisecondsSince(before));
  }
  return times;
}

bool isLanguageModel(const Graph* graph) {
  if (graph == nullptr) return false;
  const std::vector<Tie> ties = tiesByName(*graph);
  return !ties.empty() && LanguageModel::find(*graph, ties).has_value();
}

double medianOf(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// The prompt's time includes the choice of the first token, which the other speed leaves out.
Json timeGeneration(DecoderSession decoder, int promptTokens, int newTokens, double seconds) {
  const std::vector<int64_t> prompt(promptTokens, 0);
  const GenerateOptions endless = {.stop = std::vector<int64_t>()};
  std::vector<double> ofPrompts;
  std::vector<double> ofTokens;
  const Clock::time_point began = Clock::now();
  while (ofPrompts.size() < 2 || secondsSince(began) < seconds) {
    decoder.rewind(0);
    Clock::time_point start = Clock::now();
    decoder.generate(prompt, 1, endless);
    ofPrompts.push_back(promptTokens / secondsSince(start));
    start = Clock::now();
    decoder.generate({}, newTokens, endless);
    ofTokens.push_back(newTokens / secondsSince(start));
  }
  return {{"prompt_tokens", promptTokens},
          {"new_tokens", newTokens},
          {"prompt_tokens_per_second", medianOf(ofPrompts)},
          {"generated_tokens_per_second", medianOf(ofTokens)}};
}

class BenchCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.flag("--json", json_, "Print JSON");
    arguments.option("--seconds", seconds_, "How long to repeat the run (default: 2)");
    arguments.option("--prompt", promptTokens_, 1, INT_MAX,
                     "For a language model, the tokens of the prompt (default: 128)");
    arguments.option("--generate", newTokens_, 1, INT_MAX,
                     "For a language model, the tokens to generate after it (default: 32)");
    inputs_.declare(arguments);
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    load_.feed(inputs_.fedInitializers(model_));
    const Clock::time_point start = Clock::now();
    const Session session(model_, backend_, load_.options());
    const double load = millisecondsSince(start);
    const std::vector<Tensor> inputs = inputs_.read(session, model_);

    std::vector<double> times = timeRuns(session, inputs, seconds_);
    const double first = times[0];
    times.erase(times.begin());
    std::sort(times.begin(), times.end());

    Json result = {{"backend", backend_.name},
                   {"inputs", Json::object()},
                   {"load_ms", load},
                   {"first_run_ms", first},
                   {"runs", times.size()},
                   {"min_ms", times[0]},
                   {"median_ms", times[times.size() / 2]},
                   {"p90_ms", times[times.size() * 9 / 10]},
                   {"peak_memory_bytes", peakResidentBytes()}};
    for (size_t i = 0; i < inputs.size(); ++i)
      result["inputs"][session.inputNames()[i]] = inputs[i].shape();
    if (isLanguageModel(session.graph())) result["generation"] = measureGeneration();
    if (json_) {
      printJson(result);
    } else {
      printAsText(result);
    }
    return kDone;
  }

 private:
  // A model whose single run works may still have caches that can't be tied, or a short context.
  Json measureGeneration() const try {
    return timeGeneration(DecoderSession(model_, backend_, load_.options()), promptTokens_,
                          newTokens_, seconds_);
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }

  static void printGeneration(const Json& generation) {
    if (generation.contains("error")) {
      std::cout << fmt::format("Generation:  not measured: {}\n",
                               generation["error"].get<std::string>());
      return;
    }
    const auto number = [&](const char* key) { return generation[key].get<double>(); };
    std::cout << fmt::format("Prompt:      {:.1f} tokens a second, for {} tokens\n",
                             number("prompt_tokens_per_second"), number("prompt_tokens"));
    std::cout << fmt::format("Generation:  {:.1f} tokens a second, for {} more\n",
                             number("generated_tokens_per_second"), number("new_tokens"));
  }

  static void printAsText(const Json& result) {
    for (const auto& [name, shape] : result["inputs"].items()) {
      std::cout << fmt::format("Input {}: {}\n", quote(name), listOf(shape.get<Extents>()));
    }
    const auto number = [&](const char* key) { return result[key].get<double>(); };
    std::cout << fmt::format("Load:        {:.1f} ms\n", number("load_ms"));
    std::cout << fmt::format("First run:   {:.3f} ms\n", number("first_run_ms"));
    std::cout << fmt::format(
        "Latency:     {:.3f} ms (median of {}; least {:.3f}, 90th percentile {:.3f})\n",
        number("median_ms"), number("runs"), number("min_ms"), number("p90_ms"));
    std::cout << fmt::format("Peak memory: {}\n", humanBytes(number("peak_memory_bytes")));
    if (result.contains("generation")) printGeneration(result["generation"]);
  }

  std::string model_;
  bool json_ = false;
  double seconds_ = 2;
  int promptTokens_ = 128;
  int newTokens_ = 32;
  ExampleInputFlags inputs_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace mir::tools
