// A row is scanned for elements that beat the worst of those kept so far, which soon are few.

#include <cmath>

#include "elementwise/conversion.h"
#include "kernels.h"
#include "loops/loop_nest.h"

namespace mir::cpu {
namespace {

// Up to this many are kept in order all along.
constexpr int64_t kMostInserted = 16;

template <class Lane>
class TopKKernel : public Kernel {
 public:
  TopKKernel(const Machine& machine, const ops::TopK& op, ElementType type)
      : machine_(machine),
        largest_(op.largest),
        type_(type),
        load_(machine.isa, type, *laneOf(type)) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return machine_.workspaceFor(bytesPerWorker(launch));
  }

  void run(const Launch& launch) const override {
    const int last = launch.results[0].rank - 1;
    const int64_t length = launch.operands[0].shape[last];
    LoopNest nest(launch.operands, launch.results[0]);
    nest.pushAxes(0, last);
    const Loop columns = nest.along(last);
    const Loop rows = nest.popContiguousIn(0);
    const bool goesAcross = columns.extent == 1 && largest_ && type_ == ElementType::F32 &&
                            rows.strides[0] == 1 && length <= INT32_MAX;
    const int64_t step = goesAcross ? kRowsAcross : 1;
    const int64_t blocks = ceilDivide(rows.extent, step);

    const auto chooseInBlocks = [&](int64_t first, int64_t end, int worker) {
      LoopNest::Planes planes;
      for (int64_t item = first; item < end; ++item) {
        const int64_t row = item % blocks * step;
        nest.locate(item / blocks, rows, columns, planes);
        nest.shift(planes, row, 0);
        if (goesAcross) {
          findLargestOfEach(planes[1], planes[0], std::min(step, rows.extent - row), length);
        } else {
          choose(planes[1], columns.extent, planes[0], length,
                 Scratch(launch.workspace, bytesPerWorker(launch), worker));
        }
      }
    };
    constexpr int64_t kLengthOfChoice = 128;
    const int64_t elements = step * (length + (goesAcross ? 0 : kLengthOfChoice * columns.extent));
    machine_.forRanges(nest.size() * blocks, kWorkOfFunction * static_cast<double>(elements),
                       chooseInBlocks);
  }

 private:
  static constexpr int64_t kRowsAcross = 256;

  struct Entry {
    Lane value;
    int64_t index;
  };

  static int64_t capacityFor(int64_t count, int64_t length) { return std::min(2 * count, length); }

  static size_t bytesPerWorker(const Launch& launch) {
    const int last = launch.results[0].rank - 1;
    const int64_t length = launch.operands[0].shape[last];
    return Scratch::bytesFor<Lane>(length) +
           Scratch::bytesFor<Entry>(capacityFor(launch.results[0].shape[last], length));
  }

  static bool isLarger(Lane a, Lane b) { return !(a <= b) && !std::isnan(b); }
  bool beats(Lane a, Lane b) const { return largest_ ? isLarger(a, b) : isLarger(b, a); }

  // The first element from `start` on that beats `limit`, or else `length`.
  int64_t findBetter(const Lane* x, int64_t start, int64_t length, Lane limit) const {
    if constexpr (std::is_same_v<Lane, float>) {
      if (largest_) return start + machine_.isa.findLarger(x + start, length - start, limit);
    }
    while (start < length && !beats(x[start], limit)) ++start;
    return start;
  }

  void findLargestOfEach(const Plane& out, const Plane& x, int64_t rows, int64_t length) const {
    std::array<int32_t, kRowsAcross> found;
    machine_.isa.findLargestRows(found.data(), floatsOf(x), x.column, static_cast<int32_t>(length),
                                 rows);
    for (int64_t i = 0; i < rows; ++i) reinterpret_cast<int64_t*>(out.data)[i * out.row] = found[i];
  }

  void choose(const Plane& out, int64_t count, const Plane& row, int64_t length,
              Scratch scratch) const {
    const Lane* x = reinterpret_cast<const Lane*>(row.data);
    if (laneOf(type_) != type_ || row.column != 1) {
      x = scratch.take<Lane>(length);
      load_(rowMajorPlane(x, 0), row, 1, length);
    }
    Entry* kept = scratch.take<Entry>(capacityFor(count, length));
    if (count <= kMostInserted) {
      chooseFew(kept, count, x, length);
    } else {
      chooseMany(kept, count, x, length);
    }
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<int64_t*>(out.data)[i * out.column] = kept[i].index;
  }

  void chooseFew(Entry* kept, int64_t count, const Lane* x, int64_t length) const {
    for (int64_t i = 0; i < length;) {
      int64_t place = std::min(i, count - 1);
      for (; place > 0 && beats(x[i], kept[place - 1].value); --place)
        kept[place] = kept[place - 1];
      kept[place] = {x[i], i};
      i = i + 1 < count ? i + 1 : findBetter(x, i + 1, length, kept[count - 1].value);
    }
  }

  // Whenever the candidates fill their room, the worse half goes.
  void chooseMany(Entry* kept, int64_t count, const Lane* x, int64_t length) const {
    const auto isBefore = [this](const Entry& a, const Entry& b) {
      return beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index);
    };
    const int64_t capacity = capacityFor(count, length);
    for (int64_t i = 0; i < capacity; ++i) kept[i] = {x[i], i};
    int64_t size = capacity;
    for (int64_t next = capacity; size > count;) {
      std::nth_element(kept, kept + count - 1, kept + size, isBefore);
      const Lane limit = kept[count - 1].value;
      for (size = count; size < capacity; ++size, ++next) {
        next = findBetter(x, next, length, limit);
        if (next == length) break;
        kept[size] = {x[next], next};
      }
    }
    std::sort(kept, kept + count, isBefore);
  }

  const Machine& machine_;
  bool largest_;
  ElementType type_;
  Conversion load_;
};

KernelPointer makeTopK(const ops::TopK& op, const Request& request) {
  using enum ElementType;
  const ElementType type = request.element(0);
  const ElementType lane = *laneOf(type);
  if (lane == F32) return std::make_unique<TopKKernel<float>>(request.machine, op, type);
  if (lane == F64) return std::make_unique<TopKKernel<double>>(request.machine, op, type);
  if (lane == I32) return std::make_unique<TopKKernel<int32_t>>(request.machine, op, type);
  if (lane == I64) return std::make_unique<TopKKernel<int64_t>>(request.machine, op, type);
  return std::make_unique<TopKKernel<uint64_t>>(request.machine, op, type);
}

}  // namespace

std::vector<KernelRow> topKKernels() { return {kernelFor(makeTopK)}; }

}  // namespace mir::cpu
