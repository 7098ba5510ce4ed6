#pragma once

#include <filesystem>
#include <string_view>

#include "mir/error.h"
#include "mir/graph.h"

/// What the fuzz targets share. A finding is a crash, a sanitizer's report, a hang, or an exception
/// that is not an Error.
namespace mir::fuzz {

/// Each target defines this.
void feed(std::string_view bytes);

/// Runs `step`, which may refuse.
void attempt(auto&& step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

/// A file that holds these bytes until the next call.
std::filesystem::path fileHolding(std::string_view bytes);

/// Small whole numbers.
Tensor exampleOf(ElementType element, Extents shape);

/// Does all that the tools do with a graph that a reader has accepted, short of a fast backend.
void exercise(Graph graph);

}  // namespace mir::fuzz

// libFuzzer's interface.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);
