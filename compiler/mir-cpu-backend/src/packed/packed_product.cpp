// The input is first copied to rows of whole blocks, as floats or rounded to bytes. Each thread
// then takes some panels of the weights through a block of those rows.

#include "packed/packed_product.h"

#include "gemm/choice.h"
#include "gemm/gemm.h"
#include "kernels.h"
#include "loops/stacked_rows.h"
#include "mir/ir/packed_blocks.h"
#include "mir/passes/cast_placement.h"
#include "packed/panels.h"

namespace mir::cpu {
namespace {

using enum ElementType;

constexpr size_t kFirstExtra = 4;
// The steps that are unpacked to floats at once.
constexpr int64_t kFloatSteps = 48;

// Null if the input must stay in float32, or the CPU gains nothing from bytes.
const Microkernel* byteMicrokernel(const ops::PackedProduct& op, const Machine& machine) {
  for (const Microkernel* microkernel : machine.microkernels) {
    if (op.mayRoundInput && microkernel->multiplyRounded != nullptr) return microkernel;
  }
  return nullptr;
}

struct PackedSchedule {
  StackedRows input;
  StackedRows result;
  int64_t blockRows = 0;
  int64_t panels = 0;
  /// The panels whose sums are finished together.
  int64_t slabPanels = 0;
  int64_t sumPitch = 0;
  size_t inputBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class PackedProductKernel : public ScheduledKernel<PackedSchedule> {
 public:
  PackedProductKernel(const ops::PackedProduct& op, const Request& request)
      : machine_(request.machine),
        bytes_(byteMicrokernel(op, machine_)),
        floats_(plainMicrokernel(machine_)),
        weights_(op, request),
        depth_(op.depth),
        paddedDepth_(weights_.blocks() * op.block),
        runLength_(roundedRunLength(op)),
        extras_(request.extras(kFirstExtra).size()),
        convert_(machine_.isa, request.element(0), F32),
        epilogue_(machine_.isa, op.epilogue, request.declaredElement(), 1,
                  request.extras(kFirstExtra), std::nullopt) {}

  bool readsOperand(size_t index) const override { return index == 0 || index >= kFirstExtra; }

 private:
  bool dependsOnViewsAlone() const override { return true; }

  PackedSchedule schedule(const Launch& launch) const override {
    const int last = launch.results[0].rank - 1;
    PackedSchedule s = {.input = {{}, launch.operands[0], last},
                        .result = {launch.operands.subspan(kFirstExtra), launch.results[0], last}};
    const int64_t rows = s.result.rows();
    const int64_t rowBytes = bytes_ != nullptr ? runs() * static_cast<int64_t>(sizeof(RoundedRun))
                                               : paddedPitch(paddedDepth_) * kFloatBytes;
    s.inputBytes = alignedSize(roundUp(rows, kRoundedTileRows) * rowBytes);

    // Fewer rows would not repay unpacking the weights for them.
    constexpr int64_t kLeastTiles = 12;
    constexpr int64_t kMostTiles = 32;
    const int64_t tilesFitting = machine_.level2Bytes / 2 / (kRoundedTileRows * rowBytes);
    const int64_t tiles = std::clamp(tilesFitting, kLeastTiles, kMostTiles);
    s.blockRows = roundUp(evenPart(rows, tiles * kRoundedTileRows), kRoundedTileRows);

    constexpr int64_t kWidestSlab = 1024;
    s.panels = ceilDivide(s.result.columns(), weights_.width());
    s.slabPanels = (rows > kFewPackedRows ? kChunkColumns : kWidestSlab) / weights_.width();
    s.sumPitch = paddedPitch(s.slabPanels * weights_.width());
    const size_t ofProducts =
        Scratch::bytesFor<float>(s.blockRows * s.sumPitch) +
        std::max(Scratch::bytesFor<float>(unpackedFloats()), epilogue_.scratchBytes());
    s.bytesPerWorker = std::max(ofProducts, Scratch::bytesFor<float>(paddedDepth_));
    s.workspaceBytes = s.inputBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const PackedSchedule& s, const Launch& launch) const override {
    std::byte* input = launch.workspace;
    const auto scratchOf = [&](int worker) {
      return Scratch(input + s.inputBytes, s.bytesPerWorker, worker);
    };
    const int64_t rows = s.result.rows();
    const auto depth = static_cast<double>(paddedDepth_);
    const auto copyTiles = [&](int64_t first, int64_t last, int worker) {
      const int64_t row = first * kRoundedTileRows;
      copyRows(s, input, row, std::min(last * kRoundedTileRows, rows) - row, scratchOf(worker));
    };
    machine_.forRanges(ceilDivide(rows, int64_t{kRoundedTileRows}),
                       kWorkOfFunction * kRoundedTileRows * depth, copyTiles);
    if (bytes_ != nullptr && rows > kFewPackedRows && rows % 2 != 0) clearRow(input, rows);

    const auto multiplyPanels = [&](int64_t first, int64_t last, int worker) {
      while (first < last) {
        const int64_t row = first / s.panels * s.blockRows;
        const int64_t panel = first % s.panels;
        const int64_t count = std::min({last - first, s.panels - panel, s.slabPanels});
        const int64_t column = panel * weights_.width();
        const Part slab = {
            .row = row,
            .rows = std::min(s.blockRows, rows - row),
            .column = column,
            .columns = std::min(count * weights_.width(), s.result.columns() - column)};
        multiplySlab(s, input, slab, scratchOf(worker));
        first += count;
      }
    };
    const auto work = static_cast<double>(std::min(rows, s.blockRows) * weights_.width()) * depth;
    machine_.forRanges(ceilDivide(rows, s.blockRows) * s.panels, work, multiplyPanels);
  }

  int64_t runs() const { return paddedDepth_ / runLength_; }
  int64_t unpackedFloats() const {
    return bytes_ != nullptr ? 0 : kFloatSteps * kPackedStep * weights_.width();
  }

  RoundedRun* runsOf(std::byte* input, int64_t row) const {
    const int64_t within = row % kRoundedTileRows;
    return reinterpret_cast<RoundedRun*>(input) + (row - within) * runs() + within;
  }
  float* floatsOfRow(std::byte* input, int64_t row) const {
    return reinterpret_cast<float*>(input) + row * paddedPitch(paddedDepth_);
  }

  void copyRows(const PackedSchedule& s, std::byte* input, int64_t first, int64_t rows,
                Scratch scratch) const {
    float* spare = scratch.take<float>(paddedDepth_);
    for (int64_t row = first; row < first + rows; ++row) {
      float* to = bytes_ != nullptr ? spare : floatsOfRow(input, row);
      s.input.forEachStretch(row, 1, 0, [&](const LoopNest::Planes& planes, int64_t, int64_t) {
        convert_(rowMajorPlane(to, 0), planes[0], 1, depth_);
      });
      std::fill(to + depth_, to + paddedDepth_, 0.0F);
      if (bytes_ != nullptr)
        machine_.isa.packed.roundRow(runsOf(input, row), to, runs(), runLength_);
    }
  }

  // A tile takes its rows in pairs.
  void clearRow(std::byte* input, int64_t row) const {
    for (int64_t run = 0; run < runs(); ++run) runsOf(input, row)[run * kRoundedTileRows] = {};
  }

  void multiplySlab(const PackedSchedule& s, std::byte* input, const Part& slab,
                    Scratch scratch) const {
    float* sums = scratch.take<float>(s.blockRows * s.sumPitch);
    for (int64_t done = 0; done < slab.columns; done += weights_.width()) {
      const PackedPanel panel = weights_[(slab.column + done) / weights_.width()];
      if (bytes_ == nullptr) {
        multiplyFloats(sums + done, s.sumPitch, floatsOfRow(input, slab.row), slab.rows, panel,
                       scratch);
      } else {
        bytes_->multiplyRounded({.runs = runsOf(input, slab.row),
                                 .rows = slab.rows,
                                 .runsPerBlock = runs() / panel.blocks,
                                 .panel = panel,
                                 .sums = sums + done,
                                 .sumPitch = s.sumPitch});
      }
    }
    const auto finish = [&](const LoopNest::Planes& planes, int64_t done, int64_t count) {
      epilogue_.complete(planes[extras_], rowMajorPlane(sums + done * s.sumPitch, s.sumPitch),
                         std::span(planes).first(extras_), {.rows = count, .columns = slab.columns},
                         scratch);
    };
    s.result.forEachStretch(slab.row, slab.rows, slab.column, finish);
  }

  void multiplyFloats(float* sums, int64_t sumPitch, const float* input, int64_t rows,
                      const PackedPanel& panel, Scratch scratch) const {
    if (rows == 1) return machine_.isa.packed.multiplyRow(sums, input, panel);
    float* unpacked = scratch.take<float>(unpackedFloats());
    const int64_t steps = ceilDivide(depth_, int64_t{kPackedStep});
    for (int64_t first = 0; first < steps; first += kFloatSteps) {
      const int64_t count = std::min(kFloatSteps, steps - first);
      machine_.isa.packed.unpack(unpacked, panel, first, count);
      floats_.multiply({.a = reinterpret_cast<const std::byte*>(input + first * kPackedStep),
                        .aPitch = paddedPitch(paddedDepth_) * kFloatBytes,
                        .b = reinterpret_cast<const std::byte*>(unpacked),
                        .bPitch = weights_.width() * kFloatBytes,
                        .panelPitch = floats_.panelWidth * kFloatBytes,
                        .c = reinterpret_cast<std::byte*>(sums),
                        .cPitch = sumPitch * kFloatBytes,
                        .rows = rows,
                        .columns = weights_.width(),
                        .steps = count * kPackedStep,
                        .accumulate = first > 0});
    }
  }

  const Machine& machine_;
  const Microkernel* bytes_;
  const Microkernel& floats_;
  PackedPanels weights_;
  int64_t depth_;
  int64_t paddedDepth_;
  int64_t runLength_;
  size_t extras_;
  Conversion convert_;
  Epilogue epilogue_;
};

KernelPointer makePackedProduct(const ops::PackedProduct& op, const Request& request) {
  if (!hasPackedKernel(*request.step.origin)) return nullptr;
  return std::make_unique<PackedProductKernel>(op, request);
}

}  // namespace

bool hasPackedKernel(const Operation& product) {
  const auto isConstant = [](Value value) {
    if (isAbsorbedCast(value.producer())) value = value.producer().operand(0);
    return value.definedBy<ops::Constant>() != nullptr;
  };
  const auto weights = std::span(product.operands()).subspan(1, kFirstExtra - 1);
  return laneOf(product.operand(0).element()) == F32 && product.result().extent(-1) != 0 &&
         std::all_of(weights.begin(), weights.end(), isConstant);
}

std::vector<KernelRow> packedProductKernels() { return {kernelFor(makePackedProduct)}; }

}  // namespace mir::cpu
