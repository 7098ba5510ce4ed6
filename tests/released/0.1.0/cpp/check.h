// Checks that need no framework, and that -DNDEBUG leaves in.
#pragma once

#include <mir/error.h>
#include <mir/tensor.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#define CHECK(...) app::checkThat(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_REFUSED(...) CHECK(app::throwsError([&] { static_cast<void>(__VA_ARGS__); }))
#define CASE(name)                                     \
  void name();                                         \
  const bool name##IsListed = listCase({#name, name}); \
  void name()

// Names in here hide any that a later release adds to `mir`.
namespace app {

using namespace mir;
using Reals = std::vector<double>;
using Integers = std::vector<int64_t>;
using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

struct NamedCase {
  const char* name;
  void (*run)();
};

inline std::vector<NamedCase> allCases;

inline bool listCase(NamedCase named) {
  allCases.push_back(named);
  return true;
}

/// Returns the exit status.
inline int runCases() {
  int status = 0;
  for (const NamedCase& each : allCases) {
    try {
      each.run();
      std::printf("ok   %s\n", each.name);
    } catch (const std::exception& error) {
      std::printf("FAIL %s: %s\n", each.name, error.what());
      status = 1;
    }
    std::fflush(stdout);
  }
  return status;
}

inline void checkThat(bool holds, const char* text, const char* file, int line) {
  if (!holds) throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + text);
}

template <class Action>
bool throwsError(const Action& action) {
  try {
    action();
  } catch (const mir::Error& error) {
    return *error.what() != '\0';
  }
  return false;
}

inline Tensor f32Tensor(const Extents& shape, const Reals& values) {
  return Tensor::ofReals(ElementType::F32, shape, values);
}

inline Tensor i64Tensor(const Extents& shape, const Integers& values) {
  return Tensor::ofIntegers(ElementType::I64, shape, values);
}

/// Irregular elements from -1 to 1.
inline Tensor wavyTensor(const Extents& shape) {
  Reals values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(1.0 + 0.37 * i * i);
  return f32Tensor(shape, values);
}

inline bool hasValues(const Tensor& got, const Extents& shape, const Reals& want,
                      double tolerance = 1e-4) {
  if (got.shape() != shape) return false;
  const Reals values = got.toReals();
  if (values.size() != want.size()) return false;
  for (size_t i = 0; i < want.size(); ++i) {
    const bool isClose = std::abs(values[i] - want[i]) <= tolerance * (1 + std::abs(want[i]));
    if (!isClose) return false;
  }
  return true;
}

inline bool haveSameValues(const Tensors& got, const Tensors& want, double tolerance = 1e-4) {
  if (got.size() != want.size()) return false;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i].element() != want[i].element()) return false;
    if (!hasValues(got[i], want[i].shape(), want[i].toReals(), tolerance)) return false;
  }
  return true;
}

/// For the affine model, y = relu(x @ [[1, -2], [3, 4], [-5, 6]] + [0.5, -1]).
inline Tensors affineInputs() { return {f32Tensor({2, 3}, {1, 2, 3, 4, 1, 0})}; }
inline Tensors affineOutputs() { return {f32Tensor({2, 2}, {0, 23, 7.5, 0})}; }

}  // namespace app
