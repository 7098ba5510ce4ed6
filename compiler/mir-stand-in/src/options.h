#pragma once

#include <atomic>
#include <map>
#include <string>

struct OrtSessionOptions {
  int threads = 0;
  bool optimize = true;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, std::string> entries;

  /// "" if there is no such entry.
  std::string entry(const std::string& key) const {
    return entries.contains(key) ? entries.at(key) : "";
  }
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
};
