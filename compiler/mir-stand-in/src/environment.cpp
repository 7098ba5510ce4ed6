// MIR has no log, no telemetry and no shared thread pool, so an environment holds nothing.

#include <array>
#include <tuple>

#include "entries.h"

struct OrtEnv {};
struct OrtThreadingOptions {};

namespace mir::stand_in {

void serveEnvironment(OrtApi& api) {
  // The result is the last argument of each.
  const auto create = [](auto... arguments) {
    *required(std::get<sizeof...(arguments) - 1>(std::tuple(arguments...))) = new OrtEnv;
  };
  serve(api.CreateEnv, create);
  serve(api.CreateEnvWithCustomLogger, create);
  serve(api.CreateEnvWithGlobalThreadPools, create);
  serve(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, create);
  serveRelease(api.ReleaseEnv);
  serve(api.CreateThreadingOptions, [](auto out) { *required(out) = new OrtThreadingOptions; });
  serveRelease(api.ReleaseThreadingOptions);
  accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection,
         api.UpdateEnvWithCustomLogLevel, api.SetGlobalIntraOpNumThreads,
         api.SetGlobalInterOpNumThreads, api.SetGlobalSpinControl);

  api.GetBuildInfoString = [] { return "MIR " MIR_VERSION; };
  serve(api.GetAvailableProviders, [](char*** names, int* count) {
    static std::array name = std::to_array("CPUExecutionProvider");
    static char* list = name.data();
    *required(names) = &list;
    *required(count) = 1;
  });
  accept(api.ReleaseAvailableProviders);
}

}  // namespace mir::stand_in
