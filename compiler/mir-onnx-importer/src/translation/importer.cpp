#include "translation/importer.h"

#include "mir/support/format.h"
#include "translation/graph_inputs.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

class Importer {
 public:
  Importer(const ModelFile& file, TensorDecoder tensors, const GraphRequest& request)
      : request_(request),
        options_(request.options),
        file_(file),
        model_(file.model, std::move(tensors), options_,
               request.examples ? std::optional(request.guards) : std::nullopt),
        examples_(graph_),
        scope_(model_, graph_, request.examples ? &examples_ : nullptr) {}

  Specialisation import() && {
    const proto::GraphProto& source = file_.model.graph();
    scope_.defineInitializers(source, file_.rawData, options_.fedInitializers);
    GraphInputs(scope_, options_, request_.names).addAll(source, request_.examples);
    if (request_.examples) examples_.setInputs(*request_.examples);
    const Results outputs = lowerNodes();
    graph_.setCurrentSources({});
    if (outputs.empty()) fail("the graph has no output");
    for (int i = 0; i < source.output_size(); ++i)
      graph_.addOutput(source.output(i).name(), outputs[i]);
    for (const std::string& name : options_.extraOutputs) {
      const Value value = scope_.findTensor(name);
      if (!value) fail("the model has no tensor named {}", quote(name));
      graph_.addOutput(name, value);
    }
    graph_.eraseUnused();
    verify(graph_);
    return {std::move(graph_), std::move(model_.assumptions())};
  }

 private:
  Results lowerNodes() {
    try {
      return scope_.lower(file_.model.graph());
    } catch (const InputsNeeded& needed) {
      // If the shapes are pinned and an extent is still unknown, it comes from the data.
      if (!needed.names().empty() || options_.pinnedShapes.empty()) throw;
      const std::set<std::string>& names = model_.measuredInputs();
      throw InputsNeeded(needed.what(), {names.begin(), names.end()});
    }
  }

  const GraphRequest& request_;
  const ImportOptions& options_;
  const ModelFile& file_;
  ModelState model_;
  Graph graph_;
  Examples examples_;
  Scope scope_;
};

}  // namespace

Specialisation importGraph(const ModelFile& file, TensorDecoder tensors,
                           const GraphRequest& request) {
  return Importer(file, std::move(tensors), request).import();
}

}  // namespace mir::onnx
