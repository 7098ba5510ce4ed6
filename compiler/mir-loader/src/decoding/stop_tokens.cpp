#include "decoding/stop_tokens.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>

#include "mir/support/format.h"

namespace mir {
namespace {

using Json = nlohmann::json;

struct Place {
  const char* file;
  const char* pointer;
};

constexpr std::array kPlaces = {Place{"genai_config.json", "/model/eos_token_id"},
                                Place{"generation_config.json", "/eos_token_id"},
                                Place{"config.json", "/eos_token_id"}};

std::optional<std::vector<int64_t>> read(const std::filesystem::path& path,
                                         const char* pointer) try {
  std::ifstream file(path);
  if (!file) return std::nullopt;
  const Json tokens = Json::parse(file).value(Json::json_pointer(pointer), Json());
  if (tokens.is_null()) return std::nullopt;
  if (tokens.is_array()) return tokens.get<std::vector<int64_t>>();
  return std::vector{tokens.get<int64_t>()};
} catch (const Json::exception& error) {
  fail("{}: the stop tokens can't be read: {}", path.string(), error.what());
}

}  // namespace

std::vector<int64_t> readStopTokens(const std::filesystem::path& model) {
  std::vector folders = {model.parent_path()};
  // That is how a repository on Hugging Face is laid out.
  if (folders[0].filename() == "onnx") folders.push_back(folders[0].parent_path());
  for (const std::filesystem::path& folder : folders) {
    for (const auto& [file, pointer] : kPlaces) {
      if (auto tokens = read(folder / file, pointer)) return std::move(*tokens);
    }
  }
  return {};
}

}  // namespace mir
