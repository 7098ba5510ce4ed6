#include "onnx2mir/progress.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "mir/support/format.h"

namespace mir::tools {

Progress::Progress(bool isWanted) {
  if (isWanted && isatty(STDERR_FILENO) != 0) thread_ = std::thread([this] { show(); });
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    isFinished_ = true;
  }
  finished_.notify_one();
  thread_.join();
}

void Progress::begin(std::string stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::move(stage);
}

void Progress::show() {
  using namespace std::chrono;
  constexpr const char* kClearLine = "\r\x1b[K";
  const auto start = steady_clock::now();
  std::unique_lock lock(mutex_);
  bool wasShown = false;
  while (!finished_.wait_for(lock, milliseconds(250), [&] { return isFinished_; })) {
    const duration<double> elapsed = steady_clock::now() - start;
    std::fputs(fmt::format("{}{} ({:.1f} s)", kClearLine, stage_, elapsed.count()).c_str(), stderr);
    wasShown = true;
  }
  if (wasShown) std::fputs(kClearLine, stderr);
}

}  // namespace mir::tools
