// One round of a merge sort that keeps only the best. A run lists the best `kept` positions of
// `span` neighbouring elements, in order. Each thread finds the place of one entry among kFanIn
// runs, by a binary search in each. Given: T, kLargest and kFanIn.

struct Arguments {
  Layout<3> rows;  // Their starts: in the merged runs, the runs, and the elements.
  i64 mergedStep, elementStep;
  i64 length, span, runs;
  i64 kept, mergedKept;
};

struct Entry {
  Value<T> value;
  Index position;
};

// NaN is the largest.
DEVICE bool isLess(Value<T> x, Value<T> y) { return x < y || (x == x && y != y); }

DEVICE bool precedes(const Entry& a, const Entry& b) {
  if (isLess(a.value, b.value)) return !kLargest;
  return isLess(b.value, a.value) ? kLargest : a.position < b.position;
}

struct Runs {
  const Arguments& arguments;
  Cursor<3> row;

  DEVICE Index sizeOf(Index run) const {
    const i64 left = arguments.length - run * arguments.span;
    return left < arguments.kept ? left : arguments.kept;
  }

  // In the first round each element is a run, and no list is needed.
  DEVICE Entry at(Index run, Index i) const {
    const Index position =
        arguments.span == 1 ? run : row.address<i64>(1)[run * Index(arguments.kept) + i];
    return {widen(*row.address<T>(2, position * Index(arguments.elementStep))), position};
  }

  DEVICE Index countBefore(const Entry& entry, Index run) const {
    Index low = 0;
    Index high = sizeOf(run);
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      if (precedes(at(run, middle), entry)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

DEVICE void run(const Arguments& arguments) {
  const Index kept = arguments.kept;
  const Index slots = arguments.runs * kept;
  const Runs runs = {arguments, elementAt(arguments.rows, threadNumber() / slots)};
  const Index own = threadNumber() % slots / kept;
  const Index slot = threadNumber() % kept;
  if (runs.row.count == 0 || slot >= runs.sizeOf(own)) return;

  const Entry entry = runs.at(own, slot);
  const Index first = own / kFanIn * kFanIn;
  Index place = 0;
  for (Index other = first; other < first + kFanIn && other < arguments.runs; ++other) {
    place += other == own ? slot : runs.countBefore(entry, other);
    if (place >= arguments.mergedKept) return;
  }
  *runs.row.address<i64>(0, (own / kFanIn * arguments.mergedKept + place) * arguments.mergedStep) =
      entry.position;
}
