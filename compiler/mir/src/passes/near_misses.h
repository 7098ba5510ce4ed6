#pragma once

#include <map>
#include <optional>

#include "mir/passes.h"

namespace mir {

/// Why rules declined. Most reasons are those of the last sweep, which sees the final graph. A rule
/// that keeps a layer quantised has its first reason kept, since its pattern is then folded away.
class NearMisses {
 public:
  void startSweep() { ofSweep_.clear(); }
  void note(const Rule& rule, const Operation& root, std::string reason);
  void noteFiring(const Rule& rule, const Operation& root);
  void appendTo(std::vector<Remark>& remarks) const;

 private:
  // A rule's name, and a node's.
  using Key = std::pair<std::string, std::string>;

  static std::vector<Key> keysOf(const Rule& rule, const Operation& root);

  std::vector<Remark> ofSweep_;
  std::vector<std::optional<Remark>> lasting_;
  std::map<Key, size_t> lastingByNode_;
};

}  // namespace mir
