#include "mir/onnx/exporter.h"

#include <climits>
#include <ostream>

#include "export/emitter.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir::onnx {
namespace {

constexpr int64_t kOpset = 20;
constexpr int64_t kIrVersion = 9;

void setEntry(proto::StringStringEntryProto& entry, const std::string& key,
              const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

class ExportedModel {
 public:
  ExportedModel(const Graph& graph, const ExportOptions& options) {
    exporting::ModelState state = {.main = *model_.mutable_graph(),
                                   .mayUseContrib = !options.standardOnly};
    exporting::Emitter::emitMain(graph, state);
    weights_ = std::move(state.weights);
    importOpset("", kOpset);
    if (state.usedContrib) importOpset("com.microsoft", 1);
    describe(options.metadata);
  }

  bool fitsInOneFile() const {
    constexpr size_t kFraming = 16;
    size_t bytes = model_.ByteSizeLong() + kFraming;
    for (const Tensor& tensor : weights_) bytes += tensor.byteSize() + kFraming;
    return bytes < INT_MAX;
  }

  // Small tensors stay in the model, because shape inference needs to read them.
  void moveWeightsTo(std::ostream& out, const std::string& location) {
    constexpr size_t kPage = 4096;
    size_t offset = 0;
    for (int i = 0; i < std::ssize(weights_); ++i) {
      const std::string_view bytes = bytesOf(weights_[i]);
      if (bytes.size() < kPage) continue;
      proto::TensorProto& tensor = *model_.mutable_graph()->mutable_initializer(i);
      tensor.set_data_location(proto::TensorProto::EXTERNAL);
      setEntry(*tensor.add_external_data(), "location", location);
      setEntry(*tensor.add_external_data(), "offset", std::to_string(offset));
      setEntry(*tensor.add_external_data(), "length", std::to_string(bytes.size()));
      forEachChunk(storageOf(weights_[i]), [&](std::string_view chunk) { out << chunk; });
      const std::string padding(-bytes.size() % kPage, '\0');
      out << padding;
      offset += bytes.size() + padding.size();
    }
  }

  void write(std::ostream& out) {
    for (int i = 0; i < std::ssize(weights_); ++i) {
      proto::TensorProto& tensor = *model_.mutable_graph()->mutable_initializer(i);
      if (tensor.has_data_location()) continue;
      tensor.mutable_raw_data()->assign(bytesOf(weights_[i]));
      releasePages(storageOf(weights_[i]));
    }
    // A stream that failed says why itself.
    if (!model_.SerializeToOstream(&out) && out) fail("the graph is too large for protobuf");
  }

 private:
  void importOpset(const std::string& domain, int64_t version) {
    proto::OperatorSetIdProto& opset = *model_.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }

  void describe(const Metadata& metadata) {
    model_.set_ir_version(kIrVersion);
    model_.set_producer_name("onnx2mir");
    model_.mutable_graph()->set_name(metadata.graphName.empty() ? "main" : metadata.graphName);
    model_.set_domain(metadata.domain);
    model_.set_doc_string(metadata.description);
    model_.set_model_version(metadata.version);
    for (const auto& [key, value] : metadata.properties)
      setEntry(*model_.add_metadata_props(), key, value);
  }

  proto::ModelProto model_;
  std::vector<Tensor> weights_;
};

}  // namespace

void exportModel(const Graph& graph, const std::filesystem::path& path,
                 const ExportOptions& options) {
  ExportedModel model(graph, options);
  // The model takes its name last, so it never exists without its data.
  writeFileAtomically(path, [&](std::ostream& out) {
    if (model.fitsInOneFile()) return model.write(out);
    const std::filesystem::path data = path.string() + ".data";
    writeFileAtomically(data, [&](std::ostream& weights) {
      model.moveWeightsTo(weights, data.filename().string());
      model.write(out);
      if (!out.flush()) fail("the model itself can't be written");
    });
  });
}

void exportModel(const Graph& graph, std::ostream& out, const ExportOptions& options) {
  ExportedModel model(graph, options);
  if (!model.fitsInOneFile())
    fail(
        "the model is over protobuf's 2 GiB, so it needs a file of its own to keep its weights "
        "beside");
  model.write(out);
}

}  // namespace mir::onnx
