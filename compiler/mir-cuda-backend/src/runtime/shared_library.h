#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace mir::cuda {

/// A library that is loaded at run time, and never unloaded.
class SharedLibrary {
 public:
  /// Opens the first of `files` that loads. `title` is what an error calls it.
  SharedLibrary(std::string_view title, const std::vector<std::string>& files);

  void* find(const char* symbol) const;
  /// Loads the files beside it whose names start so. It may then open them by name, though their
  /// folder is not on the loader's path.
  void loadNeighbours(std::string_view prefix) const;

 private:
  std::string title_;
  std::filesystem::path file_;
  void* handle_ = nullptr;
};

}  // namespace mir::cuda

// Declares a member that points to the function `name` of the member `library`. The second macro
// sees the name after the vendor's header has renamed it, as cuMemAlloc to cuMemAlloc_v2.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MIR_IMPORT(name) MIR_IMPORT_AS(name, decltype(::name))
#define MIR_IMPORT_AS(name, Type) Type* name = reinterpret_cast<Type*>(library.find(#name))
// NOLINTEND(bugprone-macro-parentheses)
