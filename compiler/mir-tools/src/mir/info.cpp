#include <map>

#include "commands.h"
#include "common/census.h"
#include "common/json.h"
#include "common/model_options.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

Json toJson(const std::vector<NamedValue>& values) {
  Json list = Json::array();
  for (const auto& [name, value] : values) {
    if (value.type().container != Container::None) {
      list.push_back({{"name", name}, {"type", value.type().toString()}, {"shape", nullptr}});
      continue;
    }
    Json shape = Json::array();
    for (const Dim& extent : value.shape()) shape.push_back(tools::toJson(extent));
    list.push_back({{"name", name}, {"type", nameOf(value.element())}, {"shape", shape}});
  }
  return list;
}

void printValues(std::string_view heading, const std::vector<NamedValue>& values) {
  std::cout << heading << '\n';
  for (const auto& [name, value] : values)
    std::cout << fmt::format("  {}: {}\n", quote(name), value.type().toString());
}

class InfoCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.flag("--json", json_, "Print JSON");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    try {
      report(loadGraph(model_, load_.options()));
      return kDone;
    } catch (const onnx::UnsupportedOperators& error) {
      Json list = Json::array();
      for (const auto& [name, count, firstNode] : error.entries()) {
        list.push_back({{"operator", name}, {"count", count}, {"first_node", firstNode}});
      }
      if (json_) printJson({{"unsupported", list}});
      throw;
    }
  }

 private:
  void report(const Graph& graph) const {
    const Census census(graph);
    if (json_) {
      printJson({{"inputs", toJson(graph.inputs())},
                 {"outputs", toJson(graph.outputs())},
                 {"operations", census.byKind},
                 {"weight_bytes", census.weightBytes},
                 {"unsupported", Json::array()}});
      return;
    }
    printValues("Inputs", graph.inputs());
    printValues("Outputs", graph.outputs());
    if (!graph.requirements().empty()) std::cout << "Checked before each run\n";
    for (const Requirement& requirement : graph.requirements())
      std::cout << "  " << requirement.toString() << '\n';
    std::cout << "Operations\n";
    for (const auto& [name, count] : census.byKind)
      std::cout << fmt::format("  {:>5}  {}\n", count, name);
    std::cout << "Weights: " << humanBytes(static_cast<double>(census.weightBytes)) << '\n';
  }

  std::string model_;
  bool json_ = false;
  LoadFlags load_;
  BackendOptions backend_;  // Accepted so that one set of flags serves every command.
};

}  // namespace

std::unique_ptr<Command> makeInfoCommand() { return std::make_unique<InfoCommand>(); }

}  // namespace mir::tools
