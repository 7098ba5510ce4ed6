#pragma once

namespace mir {

/// Whether this processor can take subnormal floats for zero, which spares it their slow path.
bool canFlushDenormals();

/// The mode belongs to the calling thread. The CPU backend's threads follow their caller's.
bool flushesDenormals();
void setFlushesDenormals(bool flushes);

/// Sets the mode, and then puts the earlier one back.
class DenormalScope {
 public:
  explicit DenormalScope(bool flushes) : earlier_(flushesDenormals()) {
    setFlushesDenormals(flushes);
  }
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;
  ~DenormalScope() { setFlushesDenormals(earlier_); }

 private:
  bool earlier_;
};

}  // namespace mir
