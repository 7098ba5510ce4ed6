#include <map>

#include "commands.h"
#include "common/json.h"
#include "mir/onnx/importer.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

// For each domain, the first version that each of its operators is supported in.
using Support = std::map<std::string, std::map<std::string, int64_t>>;

Support readConverterTable() {
  Support support;
  for (const onnx::Converter& row : onnx::standardConverters()) {
    auto& operators = support[row.domain.empty() ? "ai.onnx" : row.domain];
    int64_t& since = operators.try_emplace(row.name, row.since).first->second;
    since = std::min(since, row.since);
  }
  return support;
}

std::vector<std::string_view> elementTypeNames() {
  std::vector<std::string_view> names;
  for (int type = 0; type <= static_cast<int>(ElementType::U2); ++type)
    names.push_back(nameOf(static_cast<ElementType>(type)));
  return names;
}

void printAsJson() {
  Json operators = Json::array();
  for (const auto& [domain, rows] : readConverterTable()) {
    for (const auto& [name, since] : rows)
      operators.push_back({{"domain", domain}, {"name", name}, {"since", since}});
  }
  printJson({{"newest_opset", onnx::kNewestOpset},
             {"types", elementTypeNames()},
             {"operators", operators}});
}

// The table is Markdown too, and docs/operators.md holds a copy.
void printAsTable() {
  constexpr std::string_view kRow = "| {:<15} | {:<32} | {:<8} |\n";
  std::cout << fmt::format(kRow, "Domain", "Operator", "Versions")
            << fmt::format("|{:-<17}|{:-<34}|{:-<10}|\n", "", "", "");
  for (const auto& [domain, rows] : readConverterTable()) {
    for (const auto& [name, since] : rows) {
      const bool hasLater = domain == "ai.onnx" && since < onnx::kNewestOpset;
      std::cout << fmt::format(
          kRow, domain, name,
          hasLater ? fmt::format("{} to {}", since, onnx::kNewestOpset) : std::to_string(since));
    }
  }
  std::cout << "\nTypes:";
  for (const std::string_view name : elementTypeNames()) std::cout << ' ' << name;
  std::cout << ", and sequences and optionals of them.\n";
}

class OpsCommand : public Command {
 public:
  void declare(Arguments& arguments) override { arguments.flag("--json", json_, "Print JSON"); }

  int run() override {
    if (json_) {
      printAsJson();
    } else {
      printAsTable();
    }
    return kDone;
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> makeOpsCommand() { return std::make_unique<OpsCommand>(); }

}  // namespace mir::tools
