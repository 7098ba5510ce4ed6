#include <cstring>

#include "conversion.h"
#include "kernels/kernels.h"
#include "mir/support/format.h"
#include "nest.h"

namespace mir::cpu {
namespace {

// `into`, reading `view`, whose `count` axes from `from` on become its axes from `first` on.
BoundView placed(const BoundView& view, int from, int count, int first, BoundView into) {
  into.data = view.data;
  into.element = view.element;
  std::copy_n(view.strides.begin() + from, count, into.strides.begin() + first);
  return into;
}

class GatherKernel : public Kernel {
 public:
  GatherKernel(const Machine& machine, int axis, ElementType type)
      : machine_(machine), axis_(axis), copy_(machine.simd, type, type) {}

  void run(const Launch& launch) const override {
    const BoundView& data = launch.operands[0];
    const BoundView& result = launch.results[0];
    const int indexCount = static_cast<int>(launch.operands.size()) - 1;
    const int indexRank = launch.operands[1].rank;
    const int firstTrailing = axis_ + indexRank;

    // Every operand as a view of the result's shape. The data moves only along the axes not
    // indexed.
    std::array<BoundView, kMaxRank + 1> views;
    const BoundView still = {.rank = result.rank, .shape = result.shape};
    views[0] = placed(data, axis_ + indexCount, result.rank - firstTrailing, firstTrailing,
                      placed(data, 0, axis_, 0, still));
    for (int i = 1; i <= indexCount; ++i)
      views[i] = placed(launch.operands[i], 0, indexRank, axis_, still);
    Nest nest({views.data(), launch.operands.size()}, result);
    nest.pushAxes(0, result.rank);

    // One index selects a whole run of columns, if the innermost loop leaves the indices alone.
    const Loop inner = nest.innermost();
    const bool copiesRuns = std::all_of(&inner.strides[1], &inner.strides[indexCount + 1],
                                        [](int64_t stride) { return stride == 0; });
    const Loop columns = copiesRuns ? nest.pop() : Loop();
    const Loop rows = nest.pop();
    constexpr int64_t kRowsPerItem = 64;
    const int64_t items = ceilDivide(rows.extent, kRowsPerItem);
    const double work =
        8.0 * static_cast<double>(std::min(rows.extent, kRowsPerItem) * (columns.extent + 8));
    machine_.forRanges(nest.size() * items, work, [&](int64_t first, int64_t last, int /*worker*/) {
      Nest::Planes planes;
      for (int64_t item = first; item < last; ++item) {
        nest.locate(item / items, rows, columns, planes);
        const int64_t row = item % items * kRowsPerItem;
        copyRows(launch, planes, row, std::min(row + kRowsPerItem, rows.extent), columns.extent);
      }
    });
  }

 private:
  void copyRows(const Launch& launch, const Nest::Planes& planes, int64_t first, int64_t last,
                int64_t columns) const {
    const BoundView& data = launch.operands[0];
    const size_t count = launch.operands.size();
    const auto width = static_cast<int64_t>(bytesOf(data.element));
    for (int64_t row = first; row < last; ++row) {
      Plane from = offset(planes[0], width, row, 0);
      for (size_t i = 1; i < count; ++i) {
        const int64_t at = row * planes[i].row;
        const int64_t index = launch.operands[i].element == ElementType::I64
                                  ? reinterpret_cast<const int64_t*>(planes[i].data)[at]
                                  : reinterpret_cast<const int32_t*>(planes[i].data)[at];
        const int64_t extent = data.shape[axis_ + i - 1];
        if (index < -extent || index >= extent)
          fail("index {} is out of range for an axis of size {}", index, extent);
        from.data += (index < 0 ? index + extent : index) * data.strides[axis_ + i - 1] * width;
      }
      const Plane to = offset(planes[count], width, row, 0);
      if (columns == 1 && width == 4) {
        std::memcpy(to.data, from.data, 4);
      } else {
        copy_(to, from, 1, columns);
      }
    }
  }

  const Machine& machine_;
  int axis_;
  Conversion copy_;
};

}  // namespace

KernelPointer makeGather(const Machine& machine, const ops::Gather& op, const Step& step) {
  return std::make_unique<GatherKernel>(machine, static_cast<int>(op.axis),
                                        step.operands[0].type.element);
}

}  // namespace mir::cpu
