// The library's exports, and the table through which clients reach all the rest.

#include <array>
#include <type_traits>

#include "entries.h"
#include "mir/support/format.h"

namespace mir::stand_in {
namespace {

// Entries are only ever added at the end, so a client of a later release gets stubs for its own.
struct Table {
  OrtApi api = {};
  std::array<OrtStatus* (*)(), 1024> later;
};

template <class Result>
Result notImplemented(const char* name) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    try {
      throw Refusal(ORT_NOT_IMPLEMENTED,
                    fmt::format("{} is not implemented by MIR's stand-in for onnxruntime", name));
    } catch (...) {
      return currentStatus();
    }
  } else if constexpr (std::is_same_v<Result, const char*>) {
    return "";
  } else {
    return Result();
  }
}

template <class Name, class Result, class... Arguments, bool IsNoexcept>
void stub(Result (*&entry)(Arguments...) noexcept(IsNoexcept), Name /*name*/) {
  entry = [](Arguments...) noexcept -> Result { return notImplemented<Result>(Name()()); };
}

// It is a template, because the list also has the members of the header's other tables.
void stubAll(auto& api) {
#define MIR_ENTRY(name) \
  if constexpr (requires { api.name; }) stub(api.name, [] { return #name; });
#include "entries.inc"
#undef MIR_ENTRY
}

Table makeTable() {
  Table table;
  table.later.fill([] { return notImplemented<OrtStatus*>("An entry of a later release"); });
  stubAll(table.api);
  for (const auto serveFamily :
       {serveStatuses, serveEnvironment, serveMemory, serveTypes, serveValues, serveOptions,
        serveSessions, serveMetadata, serveRuns})
    serveFamily(table.api);
  return table;
}

const OrtApi* getApi(uint32_t /*version*/) noexcept {
  static const Table kTable = makeTable();
  return &kTable.api;
}

// Clients parse it, so it is that of the header.
const char* getVersion() noexcept {
  static const std::string kVersion = fmt::format("1.{}.0", ORT_API_VERSION);
  return kVersion.c_str();
}

}  // namespace
}  // namespace mir::stand_in

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

__attribute__((visibility("default"))) const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase kBase = {mir::stand_in::getApi, mir::stand_in::getVersion};
  return &kBase;
}

__attribute__((visibility("default"))) OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(
    OrtSessionOptions* /*options*/, int /*usesArena*/) noexcept {
  return nullptr;
}
}
// NOLINTEND(readability-identifier-naming)
