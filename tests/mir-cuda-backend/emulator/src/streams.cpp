// Streams and graphs. A captured launch keeps the arguments that it had, as a real one does.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "emulator.h"

struct CUgraphNode_st {
  emulator::Work work;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  CUgraphNode last = nullptr;
  bool isInvalid = false;
};

struct CUgraphExec_st {
  CUgraph source;
  std::map<CUgraphNode, size_t> positions;
  std::vector<emulator::Work> work;
};

struct CUstream_st {
  bool waitsForDefault;
  std::vector<emulator::Work> pending;
  std::unique_ptr<CUgraph_st> capture;
};

namespace emulator {
namespace {

auto& streams = *new std::set<CUstream>;
auto& graphs = *new std::set<CUgraph>;
auto& defaultStream = *new CUstream_st{};
thread_local int captures = 0;

// Only its explicit name reaches the default stream. Null is a stream that was never set.
CUstream find(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return &defaultStream;
  return streams.contains(stream) ? stream : nullptr;
}

void finish(CUstream stream) {
  if (stream->waitsForDefault) finish(&defaultStream);
  // A fault for the tests of other tests to plant.
  const bool dropsKernels = !setting("DROP_WORK").empty();
  std::optional<DeviceAccess> access;
  for (const Work& work : std::exchange(stream->pending, {})) {
    if (work.isKernel && dropsKernels) continue;
    if (work.isKernel && !access) access.emplace();
    work.run();
  }
}

}  // namespace

CUresult enqueue(CUstream handle, Work work) {
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  CUstream stream = find(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (!stream->capture) {
    stream->pending.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  if (stream->capture->isInvalid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  stream->capture->nodes.push_back({std::move(work)});
  stream->capture->last = &stream->capture->nodes.back();
  return CUDA_SUCCESS;
}

void finishAllStreams() {
  finish(&defaultStream);
  for (CUstream stream : streams) finish(stream);
}

void synchroniseDevice() {
  for (CUstream stream : streams) {
    if (stream->capture) stream->capture->isInvalid = true;
  }
  finishAllStreams();
}

bool isCapturing() { return captures > 0; }

}  // namespace emulator

using namespace emulator;

CUresult cuCtxSynchronize() {
  const Call call;
  synchroniseDevice();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  const Call call;
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  *phStream = new CUstream_st{.waitsForDefault = Flags != CU_STREAM_NON_BLOCKING};
  streams.insert(*phStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  const Call call;
  if (streams.erase(hStream) == 0) return CUDA_ERROR_INVALID_HANDLE;
  finish(hStream);
  delete hStream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
  const Call call;
  CUstream stream = find(hStream);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  finish(stream);
  return CUDA_SUCCESS;
}

// MIR_EMULATED_CUDA_SYNCHRONISE_IN_CAPTURES stands for another thread that does so just then.
CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode /*mode*/) {
  const Call call("cuStreamBeginCapture");
  if (!streams.contains(hStream) || hStream->capture) return CUDA_ERROR_INVALID_HANDLE;
  hStream->capture = std::make_unique<CUgraph_st>();
  ++captures;
  if (!setting("SYNCHRONISE_IN_CAPTURES").empty()) synchroniseDevice();
  return CUDA_SUCCESS;
}

// The version that the drivers of CUDA 12 and 13 both have.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream hStream,
                                              CUstreamCaptureStatus* captureStatus_out,
                                              cuuint64_t* /*id_out*/, CUgraph* /*graph_out*/,
                                              const CUgraphNode** dependencies_out,
                                              size_t* numDependencies_out) {
  const Call call;
  if (!streams.contains(hStream) || !hStream->capture) return CUDA_ERROR_INVALID_HANDLE;
  if (hStream->capture->isInvalid) {
    *captureStatus_out = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_SUCCESS;
  }
  *captureStatus_out = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *dependencies_out = &hStream->capture->last;
  *numDependencies_out = hStream->capture->nodes.empty() ? 0 : 1;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  const Call call;
  if (!streams.contains(hStream) || !hStream->capture) return CUDA_ERROR_INVALID_HANDLE;
  std::unique_ptr<CUgraph_st> graph = std::move(hStream->capture);
  --captures;
  *phGraph = nullptr;
  if (graph->isInvalid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *phGraph = graph.release();
  graphs.insert(*phGraph);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
  const Call call;
  auto executable = std::make_unique<CUgraphExec_st>();
  executable->source = hGraph;
  for (CUgraphNode_st& node : hGraph->nodes) {
    executable->positions[&node] = executable->work.size();
    executable->work.push_back(node.work);
  }
  *phGraphExec = executable.release();
  return CUDA_SUCCESS;
}

// It changes only later launches, and needs the graph that the node belongs to.
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  const Call call("cuGraphExecKernelNodeSetParams");
  const auto found = hGraphExec->positions.find(hNode);
  std::optional<Work> work = kernelWork(*nodeParams);
  if (!graphs.contains(hGraphExec->source) || found == hGraphExec->positions.end() || !work)
    return CUDA_ERROR_INVALID_VALUE;
  hGraphExec->work[found->second] = std::move(*work);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  const Call call;
  return enqueue(hStream, {[all = hGraphExec->work] {
                   for (const Work& work : all) work.run();
                 }});
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  const Call call;
  if (graphs.erase(hGraph) == 0) return CUDA_ERROR_INVALID_VALUE;
  delete hGraph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  delete hGraphExec;
  return CUDA_SUCCESS;
}
