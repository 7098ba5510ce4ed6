#include "runtime/captured_graph.h"

#include <algorithm>

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

bool haveSameStructure(const Command& a, const Command& b) {
  if (a.index() != b.index()) return false;
  if (const auto* call = std::get_if<LibraryCall>(&a))
    return call->identity == std::get<LibraryCall>(b).identity;
  return std::get<KernelLaunch>(a).function == std::get<KernelLaunch>(b).function;
}

CUgraphNode lastNodeOf(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* last = nullptr;
  size_t count = 0;
  check(driver().cuStreamGetCaptureInfo_v2(stream, &status, nullptr, nullptr, &last, &count),
        "follow a capture");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1) fail("a capture was interrupted");
  return *last;
}

void destroyGraph(CUgraph graph) {
  checkRelease(driver().cuGraphDestroy(graph), "destroy a graph");
}

void destroyExecutable(CUgraphExec graph) {
  checkRelease(driver().cuGraphExecDestroy(graph), "destroy a graph");
}

}  // namespace

bool haveSameStructure(const Recordings& a, const Recordings& b) {
  const auto commandsMatch = [](const Command& x, const Command& y) {
    return haveSameStructure(x, y);
  };
  const auto stepsMatch = [&](const auto& x, const auto& y) {
    return x == y || std::equal(x->commands.begin(), x->commands.end(), y->commands.begin(),
                                y->commands.end(), commandsMatch);
  };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), stepsMatch);
}

CapturedGraph::CapturedGraph(const Recordings& steps) {
  const Driver& api = driver();
  // On a stream apart, and for this thread alone, a capture is in nobody's way.
  const Owned<CUstream> stream = createStream(CU_STREAM_NON_BLOCKING);
  check(api.cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "begin a capture");
  CUgraph graph = nullptr;
  try {
    for (const auto& step : steps) {
      for (const Command& command : step->commands) {
        cuda::launch(command, stream.get());
        const bool isOurs = std::holds_alternative<KernelLaunch>(command);
        nodes_.push_back(isOurs ? lastNodeOf(stream.get()) : nullptr);
      }
    }
  } catch (...) {
    if (api.cuStreamEndCapture(stream.get(), &graph) == CUDA_SUCCESS) destroyGraph(graph);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &graph), "end a capture");
  graph_ = {graph, destroyGraph};
  CUgraphExec executable = nullptr;
  check(api.cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  executable_ = {executable, destroyExecutable};
}

void CapturedGraph::update(const Recordings& held, const Recordings& wanted) {
  size_t firstNode = 0;
  for (size_t step = 0; step < held.size(); ++step) {
    const std::vector<Command>& commands = wanted[step]->commands;
    const bool isUnchanged = held[step] == wanted[step];
    for (size_t i = 0; i < commands.size() && !isUnchanged; ++i) {
      const auto* kernel = std::get_if<KernelLaunch>(&commands[i]);
      if (kernel != nullptr && *kernel != std::get<KernelLaunch>(held[step]->commands[i]))
        replaceNode(executable_.get(), nodes_[firstNode + i], *kernel);
    }
    firstNode += commands.size();
  }
}

void CapturedGraph::launch(CUstream stream) const {
  check(driver().cuGraphLaunch(executable_.get(), stream), "launch a graph");
}

}  // namespace mir::cuda
