#include "elementwise/conversion.h"
#include "kernels.h"
#include "loops/loop_nest.h"
#include "transforms/fft.h"

namespace mir::cpu {
namespace {

struct FourierSchedule {
  Fft fft;
  /// The loops around `signals`.
  LoopNest outer;
  Loop signals = {};
  Loop elements = {};
  Loop parts = {};  ///< Real and imaginary.
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class FourierKernel : public ScheduledKernel<FourierSchedule> {
 public:
  FourierKernel(const ops::Fourier& op, const Request& request)
      : machine_(request.machine),
        inverse_(op.inverse),
        width_(widthOf(request.element(0))),
        load_(machine_.isa, request.element(0), ElementType::F32),
        store_(machine_.isa, ElementType::F32, request.element(0)) {}

 private:
  bool dependsOnViewsAlone() const override { return true; }

  FourierSchedule schedule(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    FourierSchedule s = {.fft = Fft(machine_.isa, result.shape[result.rank - 2], inverse_),
                         .outer = LoopNest(launch.operands, result)};
    s.outer.pushAxes(0, result.rank - 2);
    s.signals = s.outer.pop();
    s.elements = s.outer.along(result.rank - 2);
    s.parts = s.outer.along(result.rank - 1);
    s.bytesPerWorker = 2 * Scratch::bytesFor<float>(s.fft.bufferFloats());
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const FourierSchedule& s, const Launch& launch) const override {
    const int64_t lanes = machine_.isa.lanes;
    const int64_t blocks = ceilDivide(s.signals.extent, lanes);
    const auto transformBlocks = [&](int64_t first, int64_t last, int worker) {
      Scratch scratch(launch.workspace, s.bytesPerWorker, worker);
      float* signals = scratch.take<float>(s.fft.bufferFloats());
      float* spare = scratch.take<float>(s.fft.bufferFloats());
      LoopNest::Planes planes;
      for (int64_t item = first; item < last; ++item) {
        const int64_t signal = item % blocks * lanes;
        const int64_t count = std::min(lanes, s.signals.extent - signal);
        s.outer.locate(item / blocks, s.elements, s.signals, planes);
        s.outer.shift(planes, 0, signal);
        if (count < lanes) std::fill_n(signals, s.fft.bufferFloats(), 0.0F);
        forEachPart(s, 0, planes, signals, [&](const Plane& x, const Plane& held, int64_t rows) {
          load_(held, x, rows, count);
        });
        float* spectra = s.fft.transform(signals, spare);
        forEachPart(s, 1, planes, spectra, [&](const Plane& y, const Plane& held, int64_t rows) {
          store_(y, held, rows, count);
        });
      }
    };
    constexpr double kWorkPerFloat = 8 * kWorkOfFunction;
    const double work = kWorkPerFloat * static_cast<double>(s.fft.bufferFloats());
    machine_.forRanges(s.outer.size() * blocks, work, transformBlocks);
  }

  // Pairs a view's numbers with their places in a buffer: all at once if one stride walks them.
  void forEachPart(const FourierSchedule& s, size_t view, const LoopNest::Planes& planes,
                   float* buffer, const auto& visit) const {
    const int64_t lanes = machine_.isa.lanes;
    const int64_t stride = s.parts.strides[view];
    const Plane& plane = planes[view];
    if (plane.row == 2 * stride)
      return visit({plane.data, stride, plane.column}, rowMajorPlane(buffer, lanes),
                   2 * s.elements.extent);
    for (const int64_t part : {0, 1}) {
      visit({plane.data + part * stride * width_, plane.row, plane.column},
            rowMajorPlane(buffer + part * lanes, 2 * lanes), s.elements.extent);
    }
  }

  const Machine& machine_;
  bool inverse_;
  int64_t width_;
  Conversion load_;
  Conversion store_;
};

KernelPointer makeFourier(const ops::Fourier& op, const Request& request) {
  if (laneOf(request.element(0)) != ElementType::F32) return nullptr;
  return std::make_unique<FourierKernel>(op, request);
}

}  // namespace

std::vector<KernelRow> fourierKernels() { return {kernelFor(makeFourier)}; }

}  // namespace mir::cpu
