#include "products/wide_gemm.h"

#ifdef MIR_WITH_OPENBLAS
#include <cblas.h>
#endif

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "mir/support/fork.h"

namespace mir::cpu {
namespace {

// `Sum` is unsigned for integers, so that it wraps.
template <class Element, class Sum>
void multiplyPlainly(const Plane& sums, const Plane& a, const Plane& b, int64_t rows,
                     int64_t columns, int64_t depth) {
  for (int64_t i = 0; i < rows; ++i) {
    Sum* out = reinterpret_cast<Sum*>(sums.data) + i * sums.row;
    std::fill_n(out, columns, Sum{0});
    for (int64_t k = 0; k < depth; ++k) {
      const auto left =
          static_cast<Sum>(reinterpret_cast<const Element*>(a.data)[i * a.row + k * a.column]);
      const Element* right = reinterpret_cast<const Element*>(b.data) + k * b.row;
      for (int64_t j = 0; j < columns; ++j) out[j] += left * static_cast<Sum>(right[j * b.column]);
    }
  }
}

#ifdef MIR_WITH_OPENBLAS
struct BlasLayout {
  CBLAS_TRANSPOSE transpose;
  int pitch;
};

// BLAS takes 32-bit sizes, and silently does nothing if a pitch is shorter than a row.
std::optional<BlasLayout> blasLayout(const Plane& plane, int64_t rows, int64_t columns) {
  if (plane.column == 1 && plane.row >= columns && plane.row <= INT_MAX)
    return {{CblasNoTrans, static_cast<int>(plane.row)}};
  if (plane.row == 1 && plane.column >= rows && plane.column <= INT_MAX)
    return {{CblasTrans, static_cast<int>(plane.column)}};
  return std::nullopt;
}

// Permission to call OpenBLAS, which has buffers for a fixed number of callers, and past that warns
// or ends the process. Debian's build has 128, of which its own threads may hold half. A fork
// waits for the calls, because OpenBLAS locks its table of buffers.
class BlasTurn {
 public:
  BlasTurn() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [] { return free_ > 0; });
    --free_;
  }
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn() {
    const std::scoped_lock lock(mutex_);
    ++free_;
    ended_.notify_one();
  }

 private:
  ForkDelay delay_;
  static inline std::mutex mutex_;
  static inline std::condition_variable ended_;
  static inline int free_ = 64;
};
#endif

void multiplyDoubles(const Plane& sums, const Plane& a, const Plane& b, int64_t rows,
                     int64_t columns, int64_t depth) {
#ifdef MIR_WITH_OPENBLAS
  const std::optional<BlasLayout> left = blasLayout(a, rows, depth);
  const std::optional<BlasLayout> right = blasLayout(b, depth, columns);
  if (left && right && depth > 0 && depth <= INT_MAX) {
    const BlasTurn turn;
    // Our own threads already share the work.
    static std::once_flag once;
    std::call_once(once, openblas_set_num_threads, 1);
    const auto doubles = [](const Plane& plane) { return reinterpret_cast<double*>(plane.data); };
    return cblas_dgemm(CblasRowMajor, left->transpose, right->transpose, static_cast<int>(rows),
                       static_cast<int>(columns), static_cast<int>(depth), 1, doubles(a),
                       left->pitch, doubles(b), right->pitch, 0, doubles(sums),
                       static_cast<int>(sums.row));
  }
#endif
  multiplyPlainly<double, double>(sums, a, b, rows, columns, depth);
}

}  // namespace

void multiplyWide(ElementType type, const Plane& sums, const Plane& a, const Plane& b, int64_t rows,
                  int64_t columns, int64_t depth, double scale) {
  using enum ElementType;
  auto multiply = multiplyDoubles;
  if (type == I16 || type == U16) multiply = multiplyPlainly<uint16_t, uint32_t>;
  if (type == I32) multiply = multiplyPlainly<uint32_t, uint32_t>;
  if (type == U32) multiply = multiplyPlainly<uint32_t, uint64_t>;
  if (type == I64 || type == U64) multiply = multiplyPlainly<uint64_t, uint64_t>;
  multiply(sums, a, b, rows, columns, depth);
  // The scale is not BLAS's alpha, which at 0 would drop NaNs.
  if (scale == 1) return;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      reinterpret_cast<double*>(sums.data)[i * sums.row + j] *= scale;
  }
}

}  // namespace mir::cpu
