#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace mir::tools {

/// While it lives, keeps one line on standard error that says what is being done and for how long.
/// It shows nothing unless that is a terminal and the work is slow.
class Progress {
 public:
  explicit Progress(bool isWanted);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin(std::string stage);

 private:
  void show();

  std::mutex mutex_;
  std::condition_variable finished_;
  bool isFinished_ = false;
  std::string stage_;
  std::thread thread_;
};

}  // namespace mir::tools
