#include "gil.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "mir/runtime/stop_scope.h"
#include "mir/support/denormals.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"

namespace mir::python {
namespace {

namespace nb = nanobind;
using namespace std::chrono_literals;

std::atomic<int> computingThreads = 0;
std::atomic<bool> isExiting = false;

// It ticks every few milliseconds, and is cheap enough to read at every step.
std::chrono::nanoseconds coarseNow() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// Next come the destructors of statics and of libraries, which a daemon thread may be using.
void stopDaemonThreads() {
  constexpr auto kLongestWait = 5s;
  isExiting = true;
  const auto deadline = coarseNow() + kLongestWait;
  while (computingThreads > 0 && coarseNow() < deadline) std::this_thread::sleep_for(1ms);
}

[[noreturn]] void sleepForEver() {
  while (true) pause();
}

// Once it is finalising, Python ends any other thread that wants its lock, by unwinding the
// thread's stack. That would abort the process at the first noexcept function, so such a thread
// sleeps here instead, until the process ends.
template <class Calls>
[[gnu::noinline]] void callIntoPython(const Calls& calls) {
  struct Trap {
    bool isSet = true;
    ~Trap() {
      if (isSet) sleepForEver();
    }
  };
  Trap trap;
  calls();
  trap.isSet = false;
}

// It leaves Python's error set, and says yes, if the attribute can't be read.
bool wantsToTerminate(nb::handle runOptions) {
  if (!runOptions.is_valid() || runOptions.is_none()) return false;
  PyObject* terminate = PyObject_GetAttrString(runOptions.ptr(), "terminate");
  if (terminate == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return true;
    PyErr_Clear();
    return false;
  }
  const bool isSet = PyObject_IsTrue(terminate) != 0;
  Py_DecRef(terminate);
  return isSet;
}

// The calling thread's time away from Python, to which it returns now and then to ask whether it
// should stop.
class Absence {
 public:
  explicit Absence(nb::handle runOptions) : runOptions_(runOptions) { releaseGil(); }
  Absence(const Absence&) = delete;
  Absence& operator=(const Absence&) = delete;
  ~Absence() { takeGil(); }

  bool shouldStop() {
    if (isStopped_ || isExiting) return true;
    if (coarseNow() >= nextPoll_) poll();
    return isStopped_;
  }

 private:
  static constexpr std::chrono::nanoseconds kShortestInterval = 50ms;
  static constexpr std::chrono::nanoseconds kLongestInterval = 500ms;

  void releaseGil() {
    ++computingThreads;
    thread_ = PyEval_SaveThread();
  }

  void takeGil() {
    --computingThreads;
    if (isExiting) sleepForEver();
    callIntoPython([this] { PyEval_RestoreThread(thread_); });
  }

  bool canBeAsked() const {
    const bool getsSignals = syscall(SYS_gettid) == getpid();
    return getsSignals || (runOptions_.is_valid() && !runOptions_.is_none());
  }

  void poll() {
    // A thread that forks holds Python's lock while it waits for this one.
    if (ForkDelay::isActive()) return;
    if (!canBeAsked()) {
      nextPoll_ = std::chrono::nanoseconds::max();
      return;
    }
    const auto start = coarseNow();
    const DenormalScope asPythonHadIt(flushedDenormals_);
    takeGil();
    callIntoPython(
        [this] { isStopped_ = PyErr_CheckSignals() != 0 || wantsToTerminate(runOptions_); });
    releaseGil();
    // Where other threads keep the lock busy, waiting for it should take little of the run's time.
    constexpr int kWorkPerWait = 50;
    const auto end = coarseNow();
    nextPoll_ = end + std::clamp(kWorkPerWait * (end - start), kShortestInterval, kLongestInterval);
  }

  nb::handle runOptions_;
  PyThreadState* thread_ = nullptr;
  bool flushedDenormals_ = flushesDenormals();
  std::chrono::nanoseconds nextPoll_ = coarseNow() + kShortestInterval;
  bool isStopped_ = false;
};

[[noreturn]] void raiseStop() {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  fail("the run was stopped, because the terminate flag of its options is set");
}

}  // namespace

void watchForExit() {
  isExiting = false;
  Py_AtExit(stopDaemonThreads);
  pthread_atfork(nullptr, nullptr, [] { computingThreads = 0; });
}

void callWithoutGil(const std::function<void()>& work, nb::handle runOptions) {
  if (wantsToTerminate(runOptions)) raiseStop();
  try {
    Absence absence(runOptions);
    const StopCheck check = [&absence] { return absence.shouldStop(); };
    const StopScope stoppable(check);
    work();
  } catch (const Stopped&) {
    raiseStop();
  }
}

}  // namespace mir::python
