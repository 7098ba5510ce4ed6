// Gather and Scatter, which walk the same elements and copy them in opposite directions.

#include <cstring>

#include "formula_runner.h"
#include "kernels/kernels.h"
#include "mir/ir/op_traits.h"
#include "mir/support/format.h"
#include "nest.h"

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
        width_(static_cast<int64_t>(bytesOf(data.element))),
        views_(alignedViews(data, indices, picked, axis)),
        nest_({views_.data(), count_ + 1}, picked) {
    nest_.pushAxes(0, picked.rank);
    // One index selects a whole run of columns, if the innermost loop leaves the indices alone.
    const Loop inner = nest_.innermost();
    if (std::all_of(&inner.strides[1], &inner.strides[count_ + 1],
                    [](int64_t stride) { return stride == 0; }))
      columns_ = nest_.pop();
    rows_ = nest_.pop();
  }

  int64_t runLength() const { return columns_.extent; }
  // The runs come in groups, in row-major order.
  int64_t groups() const { return nest_.size() * ceilDivide(rows_.extent, kRunsPerGroup); }
  double workPerGroup() const {
    return 8.0 * static_cast<double>(std::min(rows_.extent, kRunsPerGroup) * (runLength() + 8));
  }

  // Calls `visit(in data, in picked)` for each run of the group.
  void forEachRun(int64_t group, const auto& visit) const {
    const int64_t perPlane = ceilDivide(rows_.extent, kRunsPerGroup);
    Nest::Planes planes;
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
  Nest nest_;
  Loop rows_;
  Loop columns_;
};

class GatherKernel : public Kernel {
 public:
  GatherKernel(const Machine& machine, int axis, ElementType type)
      : machine_(machine), axis_(axis), copy_(machine.simd, type, type) {}

  void run(const Launch& launch) const override {
    const IndexedRuns runs(launch.operands[0], launch.operands.subspan(1), launch.results[0],
                           axis_);
    const bool copiesWords = runs.runLength() == 1 && bytesOf(launch.results[0].element) == 4;
    machine_.forRanges(runs.groups(), runs.workPerGroup(),
                       [&](int64_t first, int64_t last, int /*worker*/) {
                         for (int64_t group = first; group < last; ++group) {
                           runs.forEachRun(group, [&](const Plane& from, const Plane& to) {
                             if (copiesWords) {
                               std::memcpy(to.data, from.data, 4);
                             } else {
                               copy_(to, from, 1, runs.runLength());
                             }
                           });
                         }
                       });
  }

 private:
  const Machine& machine_;
  int axis_;
  Conversion copy_;
};

// Operand 0 is the update, and operand 1 what it meets.
Formula updateFormula(const ops::Scatter& op, ElementType type) {
  if (!op.reduces) return {};
  Function function = op.kind == ops::Reduction::Product ? Function::Mul : Function::Add;
  if (op.kind == ops::Reduction::Min || (type == ElementType::Bool && function == Function::Mul))
    function = Function::Min;
  if (op.kind == ops::Reduction::Max || (type == ElementType::Bool && function == Function::Add))
    function = Function::Max;
  return formulaOf(ops::Apply{function}, std::array{type, type}).value();
}

// One thread, because the order matters wherever indices repeat.
class ScatterKernel : public Kernel {
 public:
  ScatterKernel(const Machine& machine, const ops::Scatter& op, ElementType type)
      : axis_(static_cast<int>(op.axis)),
        copy_(machine.simd, type, type),
        update_(machine.simd, updateFormula(op, type), type, false) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override { return update_.scratchBytes(); }

  void run(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    Nest whole(launch.operands.first(1), result);
    whole.pushAxes(0, result.rank);
    const Loop columns = whole.pop();
    const Loop rows = whole.pop();
    Nest::Planes planes;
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

}  // namespace

KernelPointer makeGather(const Machine& machine, const ops::Gather& op, const Step& step) {
  return std::make_unique<GatherKernel>(machine, static_cast<int>(op.axis),
                                        step.operands[0].type.element);
}

KernelPointer makeScatter(const Machine& machine, const ops::Scatter& op, const Step& step) {
  return std::make_unique<ScatterKernel>(machine, op, step.operands[0].type.element);
}

}  // namespace mir::cpu
