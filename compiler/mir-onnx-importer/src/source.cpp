#include "mir/onnx/source.h"

#include <sys/stat.h>

#include "reading/description.h"
#include "reading/packing.h"
#include "reading/tensor_walk.h"
#include "translation/importer.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

// Notices a write into a file, which shows through its mapping. Deleting the file, or renaming
// another over it, does not.
class OverwriteCheck {
 public:
  explicit OverwriteCheck(const fs::path& path) : path_(fs::absolute(path)) {
    stat(path_.c_str(), &first_);
  }

  void verify() const {
    struct stat now = {};
    const bool isSameFile = stat(path_.c_str(), &now) == 0 && now.st_dev == first_.st_dev &&
                            now.st_ino == first_.st_ino;
    if (!isSameFile) return;
    if (now.st_size != first_.st_size || now.st_mtim.tv_sec != first_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != first_.st_mtim.tv_nsec) {
      fail(
          "{} was written to while the model was open; open it again, and replace such a file by "
          "renaming over it",
          quote(path_.filename().string()));
    }
  }

 private:
  fs::path path_;
  struct stat first_ = {};
};

}  // namespace

class Source::State {
 public:
  State(MappedFile file, TensorDecoder decoder)
      : file_(std::move(file)),
        decoder_(std::move(decoder)),
        parsed_(std::make_shared<ModelFile>(parseModelFile(file_))),
        signature_(signatureOf(parsed_->model.graph())),
        description_(descriptionOf(parsed_->model)),
        irVersion_(parsed_->model.ir_version()) {}

  // A file that can't be mapped is reported by the import that needs it, with the tensor's name.
  void holdFilesOf(const fs::path& model, const fs::path& dataFolder) {
    forEachTensor(parsed_->model, [&](const proto::TensorProto& tensor) {
      if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
      try {
        decoder_.externalData(tensor);
      } catch (const Error&) {
        return;
      }
    });
    checks_.emplace_back(model);
    for (const std::string& location : decoder_.mappedLocations())
      checks_.emplace_back(dataFolder / location);
  }

  std::shared_ptr<const ModelFile> parsed() const {
    if (parsed_) return parsed_;
    for (const OverwriteCheck& check : checks_) check.verify();
    return std::make_shared<ModelFile>(parseModelFile(file_));
  }

  void releaseParse() {
    parsed_.reset();
    releasePages(file_);
  }

  const TensorDecoder& decoder() const { return decoder_; }
  const Signature& signature() const { return signature_; }
  const Description& description() const { return description_; }
  int64_t irVersion() const { return irVersion_; }

 private:
  MappedFile file_;
  TensorDecoder decoder_;
  std::shared_ptr<ModelFile> parsed_;
  Signature signature_;
  Description description_;
  int64_t irVersion_;
  std::vector<OverwriteCheck> checks_;
};

Source::Source(const fs::path& path, const fs::path& dataFolder) {
  const fs::path place = dataFolder.empty() ? path : dataFolder / path.filename();
  state_ = std::make_unique<State>(mapFile(path), TensorDecoder(place));
  state_->holdFilesOf(path, place.parent_path());
}

Source::Source(const PackedModel& packed)
    : state_(std::make_unique<State>(packed.proto, TensorDecoder(packed.tensors))) {}

Source::Source(Source&&) noexcept = default;
Source& Source::operator=(Source&&) noexcept = default;
Source::~Source() = default;

const Signature& Source::signature() const { return state_->signature(); }
const Description& Source::description() const { return state_->description(); }

bool Source::offersOverrides() const {
  constexpr int64_t kFirstWithAChoice = 4;
  return state_->irVersion() >= kFirstWithAChoice && !signature().overridable.empty();
}

Graph Source::import(const ImportOptions& options, DimensionNames names) const {
  const GraphRequest request = {.options = options, .names = names};
  return importGraph(*state_->parsed(), state_->decoder(), request).graph;
}

Specialisation Source::specialise(const ImportOptions& options, std::span<const Tensor> examples,
                                  GuardPlacement guards) const {
  const GraphRequest request = {.options = options, .examples = examples, .guards = guards};
  return importGraph(*state_->parsed(), state_->decoder(), request);
}

PackedModel Source::pack(const Bindings& dimensions) const {
  return packModel(*state_->parsed(), state_->decoder(), dimensions);
}

PackedModel Source::outline(const Bindings& dimensions) const {
  return packOutline(state_->parsed()->model, dimensions);
}

void Source::releaseParse() { state_->releaseParse(); }

Graph importModel(const fs::path& path, const ImportOptions& options) {
  return Source(path).import(options);
}

}  // namespace mir::onnx
