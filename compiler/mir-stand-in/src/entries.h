#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <stdexcept>
#include <string>

/// How the entries of onnxruntime's table are written: as functions that throw.
namespace mir::stand_in {

class Refusal : public std::runtime_error {
 public:
  Refusal(OrtErrorCode code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

/// For the exception that is being handled.
OrtStatus* currentStatus() noexcept;

template <class T>
T* required(T* pointer) {
  if (pointer == nullptr) throw Refusal(ORT_INVALID_ARGUMENT, "a required argument is null");
  return pointer;
}

/// `Body` is a lambda that captures nothing.
template <class... Arguments, class Body>
void serve(OrtStatus* (*&entry)(Arguments...) noexcept, Body /*body*/) {
  entry = [](Arguments... arguments) noexcept -> OrtStatus* {
    try {
      Body()(arguments...);
      return nullptr;
    } catch (...) {
      return currentStatus();
    }
  };
}

/// For settings that tune only onnxruntime's threads, memory or logs.
void accept(auto&... entries) {
  (serve(entries, [](auto...) {}), ...);
}

template <class T>
void serveRelease(void (*&entry)(T*)) {
  entry = [](T* handle) { delete handle; };
}

void serveStatuses(OrtApi& api);
void serveEnvironment(OrtApi& api);
void serveMemory(OrtApi& api);
void serveTypes(OrtApi& api);
void serveValues(OrtApi& api);
void serveOptions(OrtApi& api);
void serveSessions(OrtApi& api);
void serveMetadata(OrtApi& api);
void serveRuns(OrtApi& api);

}  // namespace mir::stand_in
