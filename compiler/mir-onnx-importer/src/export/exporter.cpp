#include "mir/onnx/exporter.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <ostream>

#include "export/emitter.h"
#include "mir/onnx/external_files.h"
#include "mir/support/descriptor.h"
#include "mir/support/digest.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/pending_file.h"
#include "mir/support/read_guard.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kOpset = 20;
constexpr int64_t kIrVersion = 9;
constexpr const char* kProducer = "onnx2mir";
constexpr size_t kPage = 4096;

void setEntry(proto::StringStringEntryProto& entry, const std::string& key,
              const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

size_t paddingAfter(size_t bytes) { return -bytes % kPage; }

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
  void moveWeightsTo(const std::string& location) {
    size_t offset = 0;
    for (int i = 0; i < std::ssize(weights_); ++i) {
      const size_t bytes = weights_[i].byteSize();
      if (bytes < kPage) continue;
      proto::TensorProto& tensor = *model_.mutable_graph()->mutable_initializer(i);
      tensor.set_data_location(proto::TensorProto::EXTERNAL);
      setEntry(*tensor.add_external_data(), "location", location);
      setEntry(*tensor.add_external_data(), "offset", std::to_string(offset));
      setEntry(*tensor.add_external_data(), "length", std::to_string(bytes));
      moved_.push_back(storageOf(weights_[i]));
      offset += bytes + paddingAfter(bytes);
    }
  }

  void writeMovedWeights(std::ostream& out) const {
    for (const MappedFile& weights : moved_) {
      forEachChunk(weights, [&](std::string_view chunk) { out << chunk; });
      out << std::string(paddingAfter(weights.bytes.size()), '\0');
    }
  }

  bool hasMovedWeights(const MappedFile& file) const {
    std::string_view rest = file.bytes;
    for (const MappedFile& weights : moved_) {
      const size_t bytes = weights.bytes.size();
      const size_t padded = bytes + paddingAfter(bytes);
      if (rest.size() < padded) return false;
      if (digestOf({rest.substr(0, bytes), file.owner}) != digestOf(weights)) return false;
      rest.remove_prefix(padded);
    }
    return rest.empty();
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
    model_.set_producer_name(kProducer);
    model_.mutable_graph()->set_name(metadata.graphName.empty() ? "main" : metadata.graphName);
    if (!metadata.graphDescription.empty())
      model_.mutable_graph()->set_doc_string(metadata.graphDescription);
    model_.set_domain(metadata.domain);
    model_.set_doc_string(metadata.description);
    model_.set_model_version(metadata.version);
    for (const auto& [key, value] : metadata.properties)
      setEntry(*model_.add_metadata_props(), key, value);
  }

  proto::ModelProto model_;
  std::vector<Tensor> weights_;
  std::vector<MappedFile> moved_;  // In the order of the external file.
};

// Whether `data` holds the weights of an earlier export at `path`, and so goes when that does.
bool isDataOfExport(const fs::path& data, const fs::path& path) try {
  const ReadGuard::Pause onlyLooking;
  if (describeModel(path).metadata.producer != kProducer) return false;
  const std::vector<fs::path> files = externalFilesOf(path);
  return std::find(files.begin(), files.end(), data.filename()) != files.end();
} catch (const Error&) {
  return false;
}

void exportWithExternalData(ExportedModel& model, const fs::path& path) {
  const fs::path data = path.string() + ".data";
  ReadGuard::checkOutput(data);
  model.moveWeightsTo(data.filename().string());
  PendingFile modelFile(path, [&](std::ostream& out) { model.write(out); });

  // Freeing gigabytes is slow. Holding the old file open keeps that from coming between the two
  // renames, where a kill would leave the old model with the new weights.
  const Descriptor oldData(open(data.c_str(), O_PATH | O_CLOEXEC));
  std::error_code absent;
  const fs::file_status old = fs::symlink_status(data, absent);
  if (!fs::exists(old) || (fs::is_regular_file(old) && isDataOfExport(data, path))) {
    writeFileAtomically(data, [&](std::ostream& out) { model.writeMovedWeights(out); });
  } else if (!fs::is_regular_file(old) || !model.hasMovedWeights(mapFile(data))) {
    // The very same weights are what an export leaves if it is killed between its two files.
    fail(
        "the weights would overwrite {}, which is not from an earlier export of {}; write "
        "elsewhere",
        data.string(), path.string());
  }
  // The model takes its name last, so it never exists without its data.
  modelFile.commit();
}

}  // namespace

void exportModel(const Graph& graph, const fs::path& path, const ExportOptions& options) {
  ExportedModel model(graph, options);
  if (!model.fitsInOneFile()) return exportWithExternalData(model, path);
  writeFileAtomically(path, [&](std::ostream& out) { model.write(out); });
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
