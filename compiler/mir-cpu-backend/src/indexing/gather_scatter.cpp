// Gather and Scatter, which walk the same elements and copy them in opposite directions.

#include <cstring>

#include "elementwise/formula_runner.h"
#include "kernels.h"
#include "loops/loop_nest.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

// Pairs each run of `picked`, which has the shape of data[:, ..., index0, index1, ...], with its
// place in `data`.
class IndexedRuns {
 public:
  IndexedRuns(const BoundView& data, std::span<const BoundView> indices, const BoundView& picked,
              int axis)
      : data_(data),
        axis_(axis),
        count_(indices.size()),
        width_(widthOf(data.element)),
        views_(alignedViews(data, indices, picked, axis)),
        nest_({views_.data(), count_ + 1}, picked) {
    nest_.pushAxes(0, picked.rank);
    // One index selects a whole run of columns, if the innermost loop leaves the indices alone.
    if (!nest_.innermost().movesAny(1, count_)) columns_ = nest_.pop();
    rows_ = nest_.pop();
  }

  int64_t runLength() const { return columns_.extent; }
  // The runs come in groups, in row-major order.
  int64_t groups() const { return nest_.size() * ceilDivide(rows_.extent, kRunsPerGroup); }
  double workPerGroup() const {
    // Finding a run takes as long as copying this many elements.
    constexpr int64_t kLengthOfLookup = 8;
    const int64_t runs = std::min(rows_.extent, kRunsPerGroup);
    return 2 * kWorkOfFunction * static_cast<double>(runs * (runLength() + kLengthOfLookup));
  }

  // Calls `visit(in data, in picked)` for each run of the group.
  void forEachRun(int64_t group, const auto& visit) const {
    const int64_t perPlane = ceilDivide(rows_.extent, kRunsPerGroup);
    LoopNest::Planes planes;
    nest_.locate(group / perPlane, rows_, columns_, planes);
    const int64_t first = group % perPlane * kRunsPerGroup;
    for (int64_t row = first; row < std::min(first + kRunsPerGroup, rows_.extent); ++row) {
      Plane place = offset(planes[0], width_, row, 0);
      for (size_t i = 1; i <= count_; ++i) {
        const int64_t at = row * planes[i].row;
        const int64_t index = views_[i].element == ElementType::I64
                                  ? reinterpret_cast<const int64_t*>(planes[i].data)[at]
                                  : reinterpret_cast<const int32_t*>(planes[i].data)[at];
        const int64_t extent = data_.shape[axis_ + i - 1];
        if (index < -extent || index >= extent)
          fail("index {} is out of range for an axis of size {}", index, extent);
        place.data += (index < 0 ? index + extent : index) * data_.strides[axis_ + i - 1] * width_;
      }
      visit(place, offset(planes[count_ + 1], width_, row, 0));
    }
  }

 private:
  static constexpr int64_t kRunsPerGroup = 64;
  using Views = std::array<BoundView, kMaxRank + 1>;

  // The data and the indices as views of `picked`'s shape. The data moves only along the axes that
  // are not indexed, and the indices only along the others.
  static Views alignedViews(const BoundView& data, std::span<const BoundView> indices,
                            const BoundView& picked, int axis) {
    const int trailing = data.rank - axis - static_cast<int>(indices.size());
    const int firstTrailing = picked.rank - trailing;
    Views views;
    views[0] = {data.data, data.element, picked.rank};
    std::copy_n(data.strides.begin(), axis, views[0].strides.begin());
    std::copy_n(data.strides.begin() + data.rank - trailing, trailing,
                views[0].strides.begin() + firstTrailing);
    for (size_t i = 0; i < indices.size(); ++i) {
      const BoundView& index = indices[i];
      views[i + 1] = {index.data, index.element, picked.rank};
      for (int k = 0; k < index.rank; ++k) {
        if (index.shape[k] != 1)
          views[i + 1].strides[firstTrailing - index.rank + k] = index.strides[k];
      }
    }
    return views;
  }

  const BoundView& data_;
  int axis_;
  size_t count_;
  int64_t width_;
  Views views_;
  LoopNest nest_;
  Loop rows_;
  Loop columns_;
};

class GatherKernel : public Kernel {
 public:
  GatherKernel(const Machine& machine, int axis, ElementType type)
      : machine_(machine), axis_(axis), copy_(machine.isa, type, type) {}

  void run(const Launch& launch) const override {
    const IndexedRuns runs(launch.operands[0], launch.operands.subspan(1), launch.results[0],
                           axis_);
    const bool copiesWords =
        runs.runLength() == 1 && bytesOf(launch.results[0].element) == sizeof(uint32_t);
    const auto copyRun = [&](const Plane& from, const Plane& to) {
      if (copiesWords) {
        std::memcpy(to.data, from.data, sizeof(uint32_t));
      } else {
        copy_(to, from, 1, runs.runLength());
      }
    };
    const auto copyGroups = [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t group = first; group < last; ++group) runs.forEachRun(group, copyRun);
    };
    machine_.forRanges(runs.groups(), runs.workPerGroup(), copyGroups);
  }

 private:
  const Machine& machine_;
  int axis_;
  Conversion copy_;
};

// Operand 0 is the update, and operand 1 what it meets.
Formula updateFormula(const ops::Scatter& op, ElementType type) {
  if (!op.reduces) return {};
  Function function = combinerOf(op.kind);
  if (type == ElementType::Bool && function == Function::Mul) function = Function::Min;
  if (type == ElementType::Bool && function == Function::Add) function = Function::Max;
  return formulaOf(ops::Apply{function}, std::array{type, type}).value();
}

// One thread, because the order matters wherever indices repeat.
class ScatterKernel : public Kernel {
 public:
  ScatterKernel(const Machine& machine, const ops::Scatter& op, ElementType type)
      : axis_(static_cast<int>(op.axis)),
        copy_(machine.isa, type, type),
        update_(machine.isa, updateFormula(op, type), type, /*firstIsRaw=*/false) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override { return update_.scratchBytes(); }

  void run(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    LoopNest whole(launch.operands.first(1), result);
    whole.pushAxes(0, result.rank);
    const Loop columns = whole.pop();
    const Loop rows = whole.pop();
    LoopNest::Planes planes;
    for (int64_t i = 0; i < whole.size(); ++i) {
      whole.locate(i, rows, columns, planes);
      copy_(planes[1], planes[0], rows.extent, columns.extent);
    }
    if (launch.operands[1].size() == 0) return;

    const IndexedRuns runs(result, launch.operands.subspan(2), launch.operands[1], axis_);
    for (int64_t group = 0; group < runs.groups(); ++group) {
      runs.forEachRun(group, [&](const Plane& place, const Plane& update) {
        update_.run(place, std::array{update, place}, 1, runs.runLength(),
                    Scratch(launch.workspace, update_.scratchBytes(), 0));
      });
    }
  }

 private:
  int axis_;
  Conversion copy_;
  FormulaRunner update_;
};

KernelPointer makeGather(const ops::Gather& op, const Request& request) {
  return std::make_unique<GatherKernel>(request.machine, static_cast<int>(op.axis),
                                        request.element(0));
}

KernelPointer makeScatter(const ops::Scatter& op, const Request& request) {
  return std::make_unique<ScatterKernel>(request.machine, op, request.element(0));
}

}  // namespace

std::vector<KernelRow> indexingKernels() { return {kernelFor(makeGather), kernelFor(makeScatter)}; }

}  // namespace mir::cpu
