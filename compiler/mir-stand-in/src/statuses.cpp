#include "entries.h"
#include "mir/error.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace mir::stand_in {
namespace {

// It needs no allocation to report.
OrtStatus outOfMemory = {ORT_FAIL, "out of memory"};

OrtStatus* createStatus(OrtErrorCode code, const char* message) noexcept try {
  return new OrtStatus{code, message != nullptr ? message : ""};
} catch (const std::bad_alloc&) {
  return &outOfMemory;
}

}  // namespace

OrtStatus* currentStatus() noexcept try { throw; } catch (const Refusal& refusal) {
  return createStatus(refusal.code(), refusal.what());
} catch (const Error& error) {
  return createStatus(ORT_INVALID_ARGUMENT, error.what());
} catch (const std::exception& error) {
  return createStatus(ORT_FAIL, error.what());
}

void serveStatuses(OrtApi& api) {
  api.CreateStatus = createStatus;
  api.GetErrorCode = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->code : ORT_OK;
  };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->message.c_str() : "";
  };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != &outOfMemory) delete status;
  };
}

}  // namespace mir::stand_in
