#include "runtime/graph_cache.h"

#include <algorithm>
#include <utility>

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

CUgraphExec capture(CUstream stream, const std::function<void()>& launchAll) {
  const Driver& api = driver();
  // Thread-local capture leaves the process's other threads free to allocate.
  check(api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
  CUgraph graph = nullptr;
  try {
    launchAll();
  } catch (...) {
    if (api.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS)
      checkRelease(api.cuGraphDestroy(graph), "destroy a graph");
    throw;
  }
  check(api.cuStreamEndCapture(stream, &graph), "end a capture");
  CUgraphExec executable = nullptr;
  const CUresult status = api.cuGraphInstantiateWithFlags(&executable, graph, 0);
  checkRelease(api.cuGraphDestroy(graph), "destroy a graph");
  check(status, "instantiate a graph");
  return executable;
}

void destroy(CUgraphExec graph) {
  if (graph != nullptr) checkRelease(driver().cuGraphExecDestroy(graph), "destroy a graph");
}

}  // namespace

GraphCache::~GraphCache() {
  for (const Entry& entry : entries_) destroy(entry.graph);
}

void GraphCache::execute(CUstream stream, std::span<const int64_t> signature,
                         const std::function<void()>& launchAll) {
  ++clock_;
  for (Entry& entry : entries_) {
    if (!std::equal(signature.begin(), signature.end(), entry.signature.begin(),
                    entry.signature.end()))
      continue;
    entry.lastUse = clock_;
    if (entry.graph == nullptr) {
      entry.graph = withErrorContext(
          [] { return "while capturing a CUDA graph, which MIR_CUDA_NO_GRAPHS=1 turns off"; },
          [&] { return capture(stream, launchAll); });
    }
    return check(driver().cuGraphLaunch(entry.graph, stream), "launch a graph");
  }
  launchAll();
  Entry& oldest =
      *std::min_element(entries_.begin(), entries_.end(),
                        [](const Entry& a, const Entry& b) { return a.lastUse < b.lastUse; });
  destroy(oldest.graph);
  oldest.graph = nullptr;
  oldest.signature.assign(signature.begin(), signature.end());
  oldest.lastUse = clock_;
}

}  // namespace mir::cuda
