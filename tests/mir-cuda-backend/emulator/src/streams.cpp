// Streams and graphs. A captured launch keeps the arguments that it had, as a real one does.

#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "emulator.h"

struct CUgraph_st {
  std::vector<emulator::Work> work;
};

struct CUgraphExec_st {
  std::vector<emulator::Work> work;
};

struct CUstream_st {
  std::vector<emulator::Work> pending;
  std::unique_ptr<CUgraph_st> capture;
};

namespace emulator {
namespace {

auto& streams = *new std::set<CUstream>;
thread_local int captures = 0;

void finish(CUstream stream) {
  std::optional<DeviceAccess> access;
  for (const Work& work : std::exchange(stream->pending, {})) {
    if (work.isKernel && !access) access.emplace();
    work.run();
  }
}

}  // namespace

CUresult enqueue(CUstream stream, Work work) {
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  // That includes the default stream, which the backend must never use.
  if (!streams.contains(stream)) return CUDA_ERROR_INVALID_HANDLE;
  (stream->capture ? stream->capture->work : stream->pending).push_back(std::move(work));
  return CUDA_SUCCESS;
}

void finishAllStreams() {
  for (CUstream stream : streams) finish(stream);
}

bool isCapturing() { return captures > 0; }

}  // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream* phStream, unsigned /*Flags*/) {
  const Call call;
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  *phStream = *streams.insert(new CUstream_st).first;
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
  if (!streams.contains(hStream)) return CUDA_ERROR_INVALID_HANDLE;
  if (hStream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  finish(hStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode /*mode*/) {
  const Call call("cuStreamBeginCapture");
  if (!streams.contains(hStream) || hStream->capture) return CUDA_ERROR_INVALID_HANDLE;
  hStream->capture = std::make_unique<CUgraph_st>();
  ++captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  const Call call;
  if (!streams.contains(hStream) || !hStream->capture) return CUDA_ERROR_INVALID_HANDLE;
  *phGraph = hStream->capture.release();
  --captures;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
  *phGraphExec = new CUgraphExec_st{hGraph->work};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  const Call call;
  return enqueue(hStream, {[all = hGraphExec->work] {
                   for (const Work& work : all) work.run();
                 }});
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  delete hGraph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  delete hGraphExec;
  return CUDA_SUCCESS;
}
