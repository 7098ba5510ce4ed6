#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "mir/c_api.h"

namespace {

// Protobuf's fields, for numbers and lengths below 128.
std::string number(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}

std::string message(int field, const std::string& bytes) {
  return std::string{static_cast<char>(field << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// y = x * gain on i64 scalars, where the input `gain` has the initializer 2.
std::string scaler() {
  constexpr int kInt64 = 7;
  const std::string scalar = message(2, message(1, number(1, kInt64) + message(2, "")));
  const std::string node =
      message(1, "x") + message(1, "gain") + message(2, "y") + message(4, "Mul");
  const std::string gain = number(2, kInt64) + number(7, 2) + message(8, "gain");
  const std::string graph = message(1, node) + message(5, gain) +
                            message(11, message(1, "x") + scalar) +
                            message(11, message(1, "gain") + scalar) + message(12, message(1, "y"));
  return number(1, 8) + message(7, graph) + message(8, number(2, 17));
}

class Overrides : public testing::Test {
 protected:
  void SetUp() override {
    const std::string model = scaler();
    ASSERT_EQ(mir_session_open_bytes(model.data(), model.size(), "cpu", 1, nullptr, &session_),
              nullptr);
    ASSERT_EQ(mir_run_options_create(&options_), nullptr);
    ASSERT_EQ(mir_tensor_create("i64", nullptr, 0, &ten_, &tensor_), nullptr);
  }

  void TearDown() override {
    mir_tensor_free(tensor_);
    mir_run_options_free(options_);
    mir_session_free(session_);
  }

  // The answer for x = 10, or the error.
  std::string run() const {
    mir_tensor* y = nullptr;
    mir_error* error = mir_session_run_with(session_, options_, &tensor_, 1, &y, 1);
    std::string result = error != nullptr
                             ? mir_error_message(error)
                             : std::to_string(*static_cast<int64_t*>(mir_tensor_data(y)));
    mir_error_free(error);
    mir_tensor_free(y);
    return result;
  }

  int64_t ten_ = 10;
  mir_session* session_ = nullptr;
  mir_run_options* options_ = nullptr;
  mir_tensor* tensor_ = nullptr;
};

TEST_F(Overrides, ReplaceAnInitializerUntilTheyAreCleared) {
  EXPECT_EQ(run(), "20");
  ASSERT_EQ(mir_run_options_set_override(options_, "gain", tensor_), nullptr);
  EXPECT_EQ(run(), "100");
  ASSERT_EQ(mir_run_options_set_override(options_, "gain", nullptr), nullptr);
  EXPECT_EQ(run(), "20");
}

TEST_F(Overrides, GoWithAChoiceOfOutputs) {
  const char* name = "y";
  ASSERT_EQ(mir_run_options_set_outputs(options_, &name, 1), nullptr);
  ASSERT_EQ(mir_run_options_set_override(options_, "gain", tensor_), nullptr);
  EXPECT_EQ(run(), "100");
  name = "z";
  ASSERT_EQ(mir_run_options_set_outputs(options_, &name, 1), nullptr);
  EXPECT_NE(run().find("no output named 'z'"), std::string::npos);
}

TEST(Flags, OneThatCannotBeHeededLeavesAWarning) {
  const std::string model = scaler();
  mir_session* session = nullptr;
  ASSERT_EQ(mir_session_open_bytes_with(model.data(), model.size(), "cpu", 1, nullptr,
                                        MIR_SKIP_PADDING, &session),
            nullptr);
  EXPECT_STREQ(mir_session_warning(session),
               "padding is not skipped: the model has no fused self-attention");
  mir_session_free(session);
}

TEST_F(Overrides, MustNameAnInputThatHasAnInitializer) {
  ASSERT_EQ(mir_run_options_set_override(options_, "x", tensor_), nullptr);
  EXPECT_EQ(run(), "<bytes>: 'x' is not an input that has an initializer");
}

TEST_F(Overrides, MayComeFromManyThreadsAtOnce) {
  ASSERT_EQ(mir_run_options_set_override(options_, "gain", tensor_), nullptr);
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) caller = std::jthread([&] { EXPECT_EQ(run(), "100"); });
}

}  // namespace
