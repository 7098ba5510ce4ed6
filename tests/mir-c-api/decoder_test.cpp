#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "mir/c_api.h"

namespace {

using testing::ElementsAre;

// The likeliest token is the sum of all so far, modulo 5.
constexpr const char* kModel = R"(mir 1
input %input_ids: i64[1, new]
input %past: i64[1, old]
%present = Concat %past, %input_ids {axis = 1}
%sums = Cumulative %present {kind = sum, axis = 1}
%own = Slice %sums {axis = 1, start = old, extent = new, step = 1}
%column = Reshape %own {shape = [1, new, 1]}
%logits = Elementwise %column, i64[5](0, 1, 2, 3, 4) {formula = f32(Equal(Mod($0, i64(5)), $1))}
output "logits" = %logits
output "present" = %present
)";

class CDecoder : public testing::Test {
 protected:
  void SetUp() override {
    const std::string path = testing::TempDir() + "decoder-" + std::to_string(getpid());
    std::ofstream(path) << kModel;
    ASSERT_EQ(mir_decoder_open(path.c_str(), nullptr, 1, nullptr, nullptr, &decoder_), nullptr);
    std::remove(path.c_str());
  }
  void TearDown() override { mir_decoder_free(decoder_); }

  // Its callback ends the generation after `wanted` tokens.
  std::vector<int64_t> generate(const std::vector<int64_t>& ids, int64_t most, size_t wanted = 99) {
    struct Received {
      size_t wanted;
      std::vector<int64_t> tokens = {};
    } received = {wanted};
    const auto receive = [](int64_t token, void* data) {
      auto& [limit, tokens] = *static_cast<Received*>(data);
      tokens.push_back(token);
      return tokens.size() < limit ? 1 : 0;
    };
    EXPECT_EQ(
        mir_decoder_generate(decoder_, nullptr, ids.data(), ids.size(), most, receive, &received),
        nullptr);
    return received.tokens;
  }

  mir_decoder* decoder_ = nullptr;
};

TEST_F(CDecoder, StreamsStopsAndGoesOn) {
  EXPECT_THAT(generate({1}, 3), ElementsAre(1, 2, 4));
  EXPECT_THAT(generate({}, 9, 2), ElementsAre(3, 1));
  EXPECT_EQ(mir_decoder_length(decoder_), 6);
  ASSERT_EQ(mir_decoder_rewind(decoder_, 1), nullptr);
  const int64_t stop = 2;
  ASSERT_EQ(mir_decoder_set_stop(decoder_, &stop, 1), nullptr);
  EXPECT_THAT(generate({2}, 9), ElementsAre(3, 1, 2));
}

TEST_F(CDecoder, ACopySamplesAlikeWithOneSeed) {
  const std::vector<int64_t> greedy = generate({1}, 20);
  const auto sampleAfresh = [&] {
    mir_decoder* old = decoder_;
    EXPECT_EQ(mir_decoder_fresh(old, &decoder_), nullptr);
    mir_decoder_free(old);
    EXPECT_EQ(mir_decoder_set_sampling(decoder_, 1, 0, 1, 7), nullptr);
    return generate({1}, 20);
  };
  const std::vector<int64_t> sampled = sampleAfresh();
  EXPECT_NE(sampled, greedy);
  EXPECT_EQ(sampleAfresh(), sampled);
}

TEST_F(CDecoder, IsStoppedThroughRunOptions) {
  mir_run_options* options = nullptr;
  ASSERT_EQ(mir_run_options_create(&options), nullptr);
  mir_run_options_set_terminate(options, 1);
  const int64_t id = 1;
  const auto ignore = [](int64_t /*token*/, void* /*data*/) { return 1; };
  mir_error* error = mir_decoder_generate(decoder_, options, &id, 1, 5, ignore, nullptr);
  EXPECT_NE(mir_error_is_stopped(error), 0);
  EXPECT_EQ(mir_decoder_length(decoder_), 0);
  mir_error_free(error);
  mir_run_options_free(options);
}

}  // namespace
