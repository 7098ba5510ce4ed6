#include "passes/near_misses.h"

#include <algorithm>

namespace mir {

std::vector<NearMisses::Key> NearMisses::keysOf(const Rule& rule, const Operation& root) {
  std::vector<Key> keys;
  for (const std::string& source : root.sources()) keys.emplace_back(rule.name, source);
  if (keys.empty()) keys.emplace_back(rule.name, root.result().name());
  return keys;
}

void NearMisses::note(const Rule& rule, const Operation& root, std::string reason) {
  Remark remark = {rule.name, root.sources(), std::move(reason)};
  if (rule.priority != priority::kKeepQuantized) return ofSweep_.push_back(std::move(remark));
  const std::vector<Key> keys = keysOf(rule, root);
  const auto isKnown = [&](const Key& key) { return lastingByNode_.contains(key); };
  if (std::any_of(keys.begin(), keys.end(), isKnown)) return;
  for (const Key& key : keys) lastingByNode_[key] = lasting_.size();
  lasting_.emplace_back(std::move(remark));
}

void NearMisses::noteFiring(const Rule& rule, const Operation& root) {
  if (rule.priority != priority::kKeepQuantized) return;
  for (const Key& key : keysOf(rule, root)) {
    if (const auto known = lastingByNode_.extract(key)) lasting_[known.mapped()].reset();
  }
}

void NearMisses::appendTo(std::vector<Remark>& remarks) const {
  for (const std::optional<Remark>& remark : lasting_) {
    if (remark) remarks.push_back(*remark);
  }
  remarks.insert(remarks.end(), ofSweep_.begin(), ofSweep_.end());
}

}  // namespace mir
