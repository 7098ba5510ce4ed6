#include <gtest/gtest.h>

#include <string_view>
#include <thread>

#include "mir/c_api.h"

namespace {

// Counts its trips.
constexpr std::string_view kLoop = R"(mir 1
    input %trips: i64
    body ^0
      input %trip: i64
      input %before: i64
      %going = Constant {value = bool(1)}
      %after = Add %before, 1
      output "0" = %going
      output "1" = %after
    end
    %y = Loop %trips, bool(1), i64(0) {body = ^0, states = 1, results = [i64]}
    output "y" = %y)";

bool wasStopped(mir_error* error) {
  const bool isStopped = mir_error_is_stopped(error) != 0;
  mir_error_free(error);
  return isStopped;
}

TEST(CApi, TerminateStopsRunsUntilItIsCleared) {
  mir_session* session = nullptr;
  mir_run_options* options = nullptr;
  mir_tensor* input = nullptr;
  mir_tensor* output = nullptr;
  int64_t trips = INT64_MAX;
  ASSERT_EQ(mir_session_open_bytes(kLoop.data(), kLoop.size(), "cpu", 1, nullptr, &session),
            nullptr);
  ASSERT_EQ(mir_run_options_create(&options), nullptr);
  ASSERT_EQ(mir_tensor_create("i64", nullptr, 0, &trips, &input), nullptr);

  std::thread stopper([&] { mir_run_options_set_terminate(options, 1); });
  EXPECT_TRUE(wasStopped(mir_session_run_with(session, options, &input, 1, &output, 1)));
  stopper.join();
  EXPECT_EQ(output, nullptr);

  trips = 7;
  ASSERT_EQ(mir_session_run_with(session, nullptr, &input, 1, &output, 1), nullptr);
  EXPECT_TRUE(wasStopped(mir_session_run_into_with(session, options, &input, 1, &output, 1)));
  mir_run_options_set_terminate(options, 0);
  trips = 9;
  ASSERT_EQ(mir_session_run_into_with(session, options, &input, 1, &output, 1), nullptr);
  EXPECT_EQ(*static_cast<int64_t*>(mir_tensor_data(output)), 9);

  mir_error* refusal = mir_session_run_into_with(session, options, &input, 0, &output, 1);
  EXPECT_NE(refusal, nullptr);
  EXPECT_FALSE(wasStopped(refusal));

  mir_tensor_free(output);
  mir_tensor_free(input);
  mir_run_options_free(options);
  mir_session_free(session);
}

}  // namespace
