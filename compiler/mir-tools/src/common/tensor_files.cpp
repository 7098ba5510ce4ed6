#include "common/tensor_files.h"

#include <algorithm>

#include "common/npy.h"
#include "mir/onnx/test_data.h"
#include "mir/open_model.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> allInputNames(const onnx::Signature& signature) {
  std::vector<std::string> names = signature.inputs;
  names.insert(names.end(), signature.overridable.begin(), signature.overridable.end());
  return names;
}

std::optional<Tensor> findInput(const fs::path& folder, const Session& session, size_t position) {
  const std::vector<std::string> names = allInputNames(session.signature());
  const Type& type = session.signature().inputTypes[position];
  if (const fs::path path = folder / fmt::format("input_{}.pb", position); fs::exists(path)) {
    return withErrorContext([&] { return path.string(); },
                            [&] { return onnx::readValueAt(path, type, names, position); });
  }
  if (const fs::path path = folder / (fileNameFor(names[position]) + ".npy"); fs::exists(path))
    return readTensorFile(path, type);
  return std::nullopt;
}

// Either side of NAME=FILE may hold an '=', so the model's names decide where it splits.
std::pair<std::string, std::string> splitNamedFile(const std::string& text,
                                                   const std::vector<std::string>& names) {
  for (size_t equals = text.find('='); equals != std::string::npos;
       equals = text.find('=', equals + 1)) {
    const std::string name = text.substr(0, equals);
    if (std::count(names.begin(), names.end(), name) > 0) return {name, text.substr(equals + 1)};
  }
  fail("-i takes NAME=FILE, but {} names no input; the inputs are {}", quote(text),
       quoteAll(names));
}

Tensor parseTensorFile(const fs::path& path, const Type& type) {
  constexpr std::string_view kZipMagic = "PK";
  const MappedFile file = mapFile(path);
  if (file.bytes.starts_with(kZipMagic)) fail("this is an archive; give a .npz file with --inputs");
  if (isNpy(file.bytes) || path.extension() == ".npy") return parseNpy(file.bytes);
  return onnx::readValue(path, type);
}

}  // namespace

Tensor readTensorFile(const fs::path& path, const Type& type) {
  return withErrorContext([&] { return path.string(); },
                          [&] { return parseTensorFile(path, type); });
}

std::string fileNameFor(const std::string& name) {
  std::string result;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool isUnsafe = byte < ' ' ||
                          std::string_view("/\\%<>\"|?*\x7f").find(c) != std::string_view::npos ||
                          (result.empty() && (c == '.' || c == '-'));
    result += isUnsafe ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  // File systems stop at 255 bytes.
  constexpr size_t kLongest = 200;
  if (result.size() <= kLongest) return result;
  return fmt::format("{}-{:016x}", result.substr(0, kLongest), std::hash<std::string>()(name));
}

std::vector<Tensor> readInputFolder(const fs::path& folder, const Session& session) {
  std::vector<Tensor> inputs;
  for (const std::string& name : session.inputNames()) {
    std::optional<Tensor> input = findInput(folder, session, inputs.size());
    if (!input)
      fail("{} has no input_{}.pb or {}.npy for input {}", folder.string(), inputs.size(),
           fileNameFor(name), quote(name));
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

std::map<std::string, Tensor> readOverrideFolder(const fs::path& folder,
                                                 const onnx::Signature& signature) {
  std::map<std::string, Tensor> overrides = onnx::readOverrides(folder, signature);
  for (const std::string& name : signature.overridable) {
    const fs::path path = folder / (fileNameFor(name) + ".npy");
    if (!overrides.contains(name) && fs::exists(path)) overrides[name] = readTensorFile(path);
  }
  return overrides;
}

void InputFlags::declare(Arguments& arguments) {
  arguments.option("-i,--input", named_, "One input: NAME=FILE, where FILE is .npy or .pb");
  arguments.option("--inputs", collection_, "A folder of input_K.pb or NAME.npy, or a .npz file");
}

std::vector<std::string> InputFlags::fedInitializers(const ModelSource& model) const {
  // The text form declares none, and would be parsed whole to find that out.
  if (!isGiven() || model.format() == ModelSource::Format::Text) return {};
  const OpenModel open(model);
  if (open.declarations() == nullptr) return {};
  const onnx::Signature& signature = open.declarations()->signature();
  if (signature.overridable.empty()) return {};

  // Those in numbered files come first, and so keep their numbers as inputs.
  std::vector<std::string> fed;
  std::map<std::string, Tensor> given;
  if (fs::is_directory(collection_)) {
    fed = onnx::initializersFedBy(collection_, signature);
    given = readOverrideFolder(collection_, signature);
  } else if (fs::exists(collection_)) {
    given = withErrorContext([&] { return collection_; },
                             [&] { return readNpz(collection_, signature.overridable); });
  }
  for (const std::string& text : named_)
    given.try_emplace(splitNamedFile(text, allInputNames(signature)).first);
  for (const std::string& name : signature.overridable) {
    if (given.contains(name) && std::count(fed.begin(), fed.end(), name) == 0) fed.push_back(name);
  }
  return fed;
}

std::vector<Tensor> InputFlags::read(const Session& session) const {
  const std::vector<std::string>& names = session.inputNames();
  if (!collection_.empty() && !fs::exists(collection_))
    fail("{}: there is no such file or folder", collection_);
  const bool isFolder = fs::is_directory(collection_);
  if (isFolder && named_.empty()) return readInputFolder(collection_, session);

  std::map<std::string, Tensor> given;
  if (!collection_.empty() && !isFolder) {
    given =
        withErrorContext([&] { return collection_; }, [&] { return readNpz(collection_, names); });
  }
  for (const std::string& text : named_) {
    const auto [name, file] = splitNamedFile(text, names);
    const auto position = std::find(names.begin(), names.end(), name) - names.begin();
    given[name] = readTensorFile(file, session.signature().inputTypes[position]);
  }
  std::vector<Tensor> inputs;
  for (const std::string& name : names) {
    std::optional<Tensor> input;
    if (given.contains(name)) input = given[name];
    if (!input && isFolder) input = findInput(collection_, session, inputs.size());
    if (!input && !collection_.empty())
      fail("{} has no array for input {}; each array goes by its input's name", collection_,
           quote(name));
    if (!input) fail("input {} is not given; the inputs are {}", quote(name), quoteAll(names));
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

}  // namespace mir::tools
