#include "options.h"

#include "entries.h"

namespace mir::stand_in {

void serveOptions(OrtApi& api) {
  using Options = OrtSessionOptions*;
  serve(api.CreateSessionOptions, [](auto out) { *required(out) = new OrtSessionOptions; });
  serve(api.CloneSessionOptions,
        [](auto options, auto out) { *required(out) = new OrtSessionOptions(*required(options)); });
  serveRelease(api.ReleaseSessionOptions);
  serve(api.SetIntraOpNumThreads,
        [](Options options, int threads) { required(options)->threads = std::max(threads, 0); });
  serve(api.SetSessionGraphOptimizationLevel, [](Options options, GraphOptimizationLevel level) {
    required(options)->optimize = level != ORT_DISABLE_ALL;
  });
  serve(api.AddFreeDimensionOverrideByName, [](Options options, const char* name, int64_t value) {
    if (value < 0) throw Refusal(ORT_INVALID_ARGUMENT, "a dimension can't be negative");
    required(options)->dimensions[required(name)] = value;
  });
  serve(api.AddSessionConfigEntry, [](Options options, const char* key, const char* value) {
    required(options)->entries[required(key)] = required(value);
  });
  serve(api.HasSessionConfigEntry, [](auto options, const char* key, int* out) {
    *required(out) = static_cast<int>(required(options)->entries.count(required(key)));
  });
  accept(api.SetInterOpNumThreads, api.SetSessionExecutionMode, api.DisablePerSessionThreads,
         api.EnableMemPattern, api.DisableMemPattern, api.EnableCpuMemArena, api.DisableCpuMemArena,
         api.DisableProfiling, api.SetDeterministicCompute, api.SetSessionLogId,
         api.SetSessionLogVerbosityLevel, api.SetSessionLogSeverityLevel);

  serve(api.CreateRunOptions, [](auto out) { *required(out) = new OrtRunOptions; });
  serveRelease(api.ReleaseRunOptions);
  serve(api.RunOptionsSetTerminate, [](auto options) { required(options)->terminate = true; });
  serve(api.RunOptionsUnsetTerminate, [](auto options) { required(options)->terminate = false; });
  accept(api.RunOptionsSetRunLogVerbosityLevel, api.RunOptionsSetRunLogSeverityLevel,
         api.RunOptionsSetRunTag, api.AddRunConfigEntry);
}

}  // namespace mir::stand_in
