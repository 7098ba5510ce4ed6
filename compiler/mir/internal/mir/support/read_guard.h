#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <utility>

/// Keeps a command from writing over a file that it reads, under whatever name or link.
namespace mir {

/// While one lives, each file that its thread maps is protected: `writeFileAtomically` and
/// `PendingFile` refuse to replace it. Guards nest, and the outermost one keeps the list.
class ReadGuard {
 public:
  ReadGuard();
  ReadGuard(const ReadGuard&) = delete;
  ReadGuard& operator=(const ReadGuard&) = delete;
  ~ReadGuard();

  /// For a file that is read in another way, or later. Does nothing if there is no guard.
  static void protect(const std::filesystem::path& file);
  static bool protects(const std::filesystem::path& file);
  /// Throws if the file is protected. Calling it early saves the work that would be refused.
  static void checkOutput(const std::filesystem::path& file);

  /// Suspends the guard, to look into a file that is MIR's own to replace.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    ReadGuard* paused_;
  };

 private:
  std::set<std::pair<uint64_t, uint64_t>> files_;  // By device and inode.
};

}  // namespace mir
