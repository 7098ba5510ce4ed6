// Gather and Scatter, which walk the same elements and copy them in opposite directions.

#include <cstring>

#include "elementwise/formula_runner.h"
#include "indexing/picks.h"
#include "indexing/stretches.h"
#include "kernels.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"
#include "reductions/combiner.h"

namespace mir::cpu {
namespace {

// One end of a copy: the offset of each position, and the stride along the run.
struct Side {
  std::byte* start;
  const int64_t* offsets;
  int64_t stride;
};

// Pairs up the two ends of each task, and looks up a block only when it changes.
class TaskSides {
 public:
  TaskSides(const Picks& picks, const BoundView& data, const BoundView& picked)
      : picks_(picks), data_(data), picked_(picked) {}

  struct Sides {
    Side data;
    Side picked;
  };
  Sides of(const PickTasks::Task& task) {
    if (std::exchange(first_, task.firstPosition) != first_)
      picks_.lookUp(first_, task.positions, std::array{inPicked_.data(), inData_.data()});
    const int64_t width = widthOf(data_.element);
    const Loop& run = picks_.run();
    return {
        {data_.data + task.start.data * width, inData_.data(), run.strides[Picks::kData]},
        {picked_.data + task.start.picked * width, inPicked_.data(), run.strides[Picks::kPicked]}};
  }

 private:
  const Picks& picks_;
  const BoundView& data_;
  const BoundView& picked_;
  int64_t first_ = -1;
  std::array<int64_t, Picks::kMostInBlock> inData_;
  std::array<int64_t, Picks::kMostInBlock> inPicked_;
};

bool areLongRuns(const Side& to, const Side& from, int64_t length) {
  constexpr int64_t kShortestRun = 8;
  return to.stride == 1 && from.stride == 1 && length >= kShortestRun;
}

// Calls `visit(to, from)` on each pair of elements. Of two that meet in one place, the earlier
// position comes first.
template <class T>
void forEachPair(const Side& to, const Side& from, int64_t positions, int64_t length, auto visit) {
  const int64_t* toOffsets = to.offsets;
  const int64_t* fromOffsets = from.offsets;
  const int64_t toStride = to.stride;
  const int64_t fromStride = from.stride;
  T* target = reinterpret_cast<T*>(to.start);
  const T* source = reinterpret_cast<const T*>(from.start);
  if (length > 1 && (toStride == 1 || fromStride == 1)) {
    for (int64_t i = 0; i < positions; ++i) {
      T* toRun = target + toOffsets[i];
      const T* fromRun = source + fromOffsets[i];
      for (int64_t k = 0; k < length; ++k) visit(toRun[k * toStride], fromRun[k * fromStride]);
    }
    return;
  }
  for (int64_t k = 0; k < length; ++k) {
    T* toRow = target + k * toStride;
    const T* fromRow = source + k * fromStride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < positions; ++i) visit(toRow[toOffsets[i]], fromRow[fromOffsets[i]]);
  }
}

// Calls `visit` with an unsigned integer of this many bytes.
void withWord(int64_t width, const auto& visit) {
  if (width == 1) return visit(uint8_t{});
  if (width == 2) return visit(uint16_t{});
  if (width == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

void copy(const Side& to, const Side& from, int64_t positions, int64_t length, int64_t width) {
  if (areLongRuns(to, from, length)) {
    for (int64_t i = 0; i < positions; ++i)
      std::memcpy(to.start + to.offsets[i] * width, from.start + from.offsets[i] * width,
                  length * width);
    return;
  }
  withWord(width, [&]<class T>(T) {
    Stretches stretches;
    if (!stretches.append(to.offsets, from.offsets, positions))
      return forEachPair<T>(to, from, positions, length, [](T& a, T b) { a = b; });
    for (int64_t k = 0; k < length; ++k) {
      stretches.copy(reinterpret_cast<T*>(to.start) + k * to.stride,
                     reinterpret_cast<const T*>(from.start) + k * from.stride);
    }
  });
}

class GatherKernel : public Kernel {
 public:
  GatherKernel(const Machine& machine, int axis) : machine_(machine), axis_(axis) {}

  void run(const Launch& launch) const override {
    const BoundView& data = launch.operands[0];
    const BoundView& result = launch.results[0];
    const Picks picks(data, launch.operands.subspan(1), result, axis_);
    if (picks.arePlainElements()) return copyElements(picks, data, result);
    const bool isContiguous = picks.run().strides[Picks::kData] == 1;
    if (!isContiguous && tryCopyingLines(picks, data, result)) return;
    const double workEach = (isContiguous ? 1 : 4) * kWorkOfFunction;
    const PickTasks tasks(picks, machine_.tasksFor(workEach * static_cast<double>(result.size())));
    const auto copyTasks = [&](int64_t first, int64_t last, int /*worker*/) {
      TaskSides sides(picks, data, result);
      for (int64_t index = first; index < last; ++index) {
        const PickTasks::Task task = tasks[index];
        const auto [from, to] = sides.of(task);
        copy(to, from, task.positions, task.length, widthOf(data.element));
      }
    };
    machine_.forRanges(tasks.count(), workEach * tasks.size(), copyTasks);
  }

 private:
  // If all the positions make few stretches, each line is copied from end to end, and not a block
  // of positions at a time.
  bool tryCopyingLines(const Picks& picks, const BoundView& data, const BoundView& result) const {
    constexpr int64_t kFewestLines = 16;
    const Loop& run = picks.run();
    const int64_t lines = picks.runs() * run.extent;
    if (picks.positions() <= Picks::kMostInBlock || lines < kFewestLines) return false;
    Stretches stretches;
    std::array<int64_t, Picks::kMostInBlock> inResult;
    std::array<int64_t, Picks::kMostInBlock> inData;
    for (int64_t first = 0; first < picks.positions(); first += Picks::kMostInBlock) {
      const int64_t count = std::min(Picks::kMostInBlock, picks.positions() - first);
      picks.lookUp(first, count, std::array{inResult.data(), inData.data()});
      if (!stretches.append(inResult.data(), inData.data(), count)) return false;
    }
    const auto copyLines = [&](int64_t first, int64_t last, int /*worker*/) {
      withWord(widthOf(data.element), [&]<class T>(T) {
        for (int64_t line = first; line < last; ++line) {
          const Picks::RunStart start = picks.startOf(line / run.extent);
          const int64_t k = line % run.extent;
          T* to = reinterpret_cast<T*>(result.data) + start.picked;
          const T* from = reinterpret_cast<const T*>(data.data) + start.data;
          stretches.copy(to + k * run.strides[Picks::kPicked],
                         from + k * run.strides[Picks::kData]);
        }
      });
    };
    machine_.forRanges(lines, kWorkOfFunction * static_cast<double>(picks.positions()), copyLines);
    return true;
  }

  // No other element would share a lookup, so each is used at once.
  void copyElements(const Picks& picks, const BoundView& data, const BoundView& result) const {
    const auto copyRange = [&](int64_t first, int64_t last, int /*worker*/) {
      withWord(widthOf(data.element), [&]<class T>(T) {
        T* to = reinterpret_cast<T*>(result.data);
        const T* from = reinterpret_cast<const T*>(data.data);
        picks.forEachElement(first, last - first,
                             [=](int64_t picked, int64_t place) { to[picked] = from[place]; });
      });
    };
    machine_.forRanges(picks.positions(), 4 * kWorkOfFunction, copyRange);
  }

  const Machine& machine_;
  int axis_;
};

// Operand 0 is the update, and operand 1 what it meets.
Formula updateFormula(const ops::Scatter& op, ElementType type) {
  if (!op.reduces) return {};
  Function function = combinerOf(op.kind);
  if (type == ElementType::Bool && function == Function::Mul) function = Function::Min;
  if (type == ElementType::Bool && function == Function::Add) function = Function::Max;
  return formulaOf(ops::Apply{function}, std::array{type, type}).value();
}

class ScatterKernel : public Kernel {
 public:
  ScatterKernel(const Machine& machine, const ops::Scatter& op, ElementType type)
      : machine_(machine),
        op_(op),
        type_(type),
        copy_(machine.isa, type, type),
        update_(machine.isa, updateFormula(op, type), type, /*firstIsRaw=*/false) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override { return update_.scratchBytes(); }

  // One thread updates, because the order matters wherever indices repeat.
  void run(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& updates = launch.operands[1];
    copyData(launch);
    if (updates.size() == 0) return;
    const Picks picks(result, launch.operands.subspan(2), updates, static_cast<int>(op_.axis));
    const PickTasks tasks(picks, 1);
    TaskSides sides(picks, result, updates);
    for (int64_t index = 0; index < tasks.count(); ++index) {
      const PickTasks::Task task = tasks[index];
      const auto [to, from] = sides.of(task);
      if (op_.reduces) {
        reduce(to, from, task, Scratch(launch.workspace, update_.scratchBytes(), 0));
      } else {
        copy(to, from, task.positions, task.length, widthOf(type_));
      }
    }
  }

 private:
  void copyData(const Launch& launch) const {
    LoopNest whole(launch.operands.first(1), launch.results[0]);
    whole.pushAxes(0, launch.results[0].rank);
    const Loop columns = whole.pop();
    const Loop rows = whole.pop();
    const double work = kWorkOfFunction * static_cast<double>(rows.extent * columns.extent);
    const int64_t parts = rows.extent == 1 ? machine_.tasksForEach(whole.size(), work) : 1;
    const auto copyParts = [&](int64_t first, int64_t last, int /*worker*/) {
      LoopNest::Planes planes;
      for (int64_t task = first; task < last; ++task) {
        const int64_t start = columns.extent * (task % parts) / parts;
        whole.locate(task / parts, rows, columns, planes);
        whole.shift(planes, 0, start);
        copy_(planes[1], planes[0], rows.extent,
              columns.extent * (task % parts + 1) / parts - start);
      }
    };
    machine_.forRanges(whole.size() * parts, work / static_cast<double>(parts), copyParts);
  }

  template <class T>
  void reduceElements(const Side& to, const Side& from, const PickTasks::Task& task) const {
    withCombiner<T>(op_.kind, [&](auto combine) {
      forEachPair<T>(to, from, task.positions, task.length,
                     [&](T& total, T update) { total = combine(total, update); });
    });
  }

  void reduce(const Side& to, const Side& from, const PickTasks::Task& task,
              Scratch scratch) const {
    if (!areLongRuns(to, from, task.length)) {
      if (type_ == ElementType::F32) return reduceElements<float>(to, from, task);
      if (type_ == ElementType::F64) return reduceElements<double>(to, from, task);
      if (type_ == ElementType::I32) return reduceElements<int32_t>(to, from, task);
      if (type_ == ElementType::I64) return reduceElements<int64_t>(to, from, task);
    }
    const int64_t width = widthOf(type_);
    for (int64_t i = 0; i < task.positions; ++i) {
      const Plane place = {to.start + to.offsets[i] * width, 0, to.stride};
      const Plane update = {from.start + from.offsets[i] * width, 0, from.stride};
      update_.run(place, std::array{update, place}, 1, task.length, scratch);
    }
  }

  const Machine& machine_;
  ops::Scatter op_;
  ElementType type_;
  Conversion copy_;
  FormulaRunner update_;
};

KernelPointer makeGather(const ops::Gather& op, const Request& request) {
  return std::make_unique<GatherKernel>(request.machine, static_cast<int>(op.axis));
}

KernelPointer makeScatter(const ops::Scatter& op, const Request& request) {
  return std::make_unique<ScatterKernel>(request.machine, op, request.element(0));
}

}  // namespace

std::vector<KernelRow> indexingKernels() { return {kernelFor(makeGather), kernelFor(makeScatter)}; }

}  // namespace mir::cpu
