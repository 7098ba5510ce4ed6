#include "sessions.h"

#include <algorithm>

#include "memory.h"
#include "mir/loading.h"
#include "mir/open_model.h"
#include "mir/support/format.h"
#include "options.h"
#include "types.h"

namespace mir::stand_in {
namespace {

using onnx::Declaration;

OpenModel parse(const ModelSource& model) try {
  return OpenModel(model);
} catch (const Error& error) {
  throw Refusal(std::filesystem::exists(model.path()) ? ORT_INVALID_PROTOBUF : ORT_NO_SUCHFILE,
                error.what());
}

// One set of options may serve several models, and name dimensions that this one lacks.
Bindings dimensionsFor(const ModelSource& source, const OrtSessionOptions& options) {
  Bindings dimensions;
  if (options.dimensions.empty()) return dimensions;
  const OpenModel model = parse(source);
  if (model.declarations() == nullptr) return dimensions;
  for (const Declaration& input : model.declarations()->description().inputs) {
    for (const Declaration::Extent& extent :
         input.shape.value_or(std::vector<Declaration::Extent>())) {
      const auto* name = std::get_if<std::string>(&extent);
      if (name != nullptr && options.dimensions.contains(*name))
        dimensions.set(*name, options.dimensions.at(*name));
    }
  }
  return dimensions;
}

OrtSession* open(const ModelSource& given, const OrtSessionOptions* chosen) {
  const OrtSessionOptions options = chosen != nullptr ? *chosen : OrtSessionOptions();
  const ModelSource model =
      given.withDataFolder(options.entry("session.model_external_initializers_file_folder_path"));
  const LoadOptions load = {.optimize = options.optimize,
                            .import = {.dimensions = dimensionsFor(model, options)}};
  try {
    return new OrtSession{Session(model, BackendOptions{.threads = options.threads}, load),
                          options.entry("session.set_denormal_as_zero") == "1"};
  } catch (const onnx::UnsupportedOperators& error) {
    throw Refusal(ORT_NOT_IMPLEMENTED, error.what());
  } catch (const Error& error) {
    parse(model);  // It has the better code, if the fault is the file's.
    throw Refusal(ORT_FAIL, error.what());
  }
}

// The file's own names for the extents, unless it declares no shape, or a size is in fact fixed.
void applyDeclaration(const Declaration& declared, OrtTensorTypeAndShapeInfo& info,
                      bool isInferred) {
  if (!declared.shape || (isInferred && declared.shape->size() != info.extents.size())) return;
  if (!isInferred) info.extents.assign(declared.shape->size(), -1);
  info.symbols.assign(info.extents.size(), "");
  for (size_t axis = 0; axis < info.extents.size(); ++axis) {
    if (info.extents[axis] >= 0) continue;
    const Declaration::Extent& extent = (*declared.shape)[axis];
    if (const auto* number = std::get_if<int64_t>(&extent)) info.extents[axis] = *number;
    if (const auto* name = std::get_if<std::string>(&extent)) info.symbols[axis] = *name;
  }
}

// A session's inputs, its outputs, or its overridable initializers.
template <auto Names, auto Types, auto Declarations>
struct Arguments {
  static const std::string& nameAt(const OrtSession* session, size_t index) {
    const std::vector<std::string>& names = required(session)->session.signature().*Names;
    if (index >= names.size()) fail("index {} is out of range; there are {}", index, names.size());
    return names[index];
  }

  static OrtTypeInfo typeAt(const OrtSession* session, size_t index) {
    const std::string& name = nameAt(session, index);
    OrtTypeInfo info = typeInfoOf((session->session.signature().*Types)[index]);
    const onnx::Source* source = modelOf(session->session).declarations();
    if (source == nullptr) return info;
    const bool isInferred =
        session->session.graph() != nullptr && Names != &onnx::Signature::overridable;
    for (const Declaration& declared : source->description().*Declarations) {
      if (declared.name == name) applyDeclaration(declared, info.tensor, isInferred);
    }
    return info;
  }

  static void serveAs(auto& count, auto& name, auto& type) {
    serve(count, [](const OrtSession* session, size_t* out) {
      *required(out) = (required(session)->session.signature().*Names).size();
    });
    serve(name, [](const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
      *required(out) = allocateText(allocator, nameAt(session, index));
    });
    serve(type, [](const OrtSession* session, size_t index, OrtTypeInfo** out) {
      *required(out) = new OrtTypeInfo(typeAt(session, index));
    });
  }
};

}  // namespace

void serveSessions(OrtApi& api) {
  serve(api.CreateSession, [](const OrtEnv*, const char* path, auto options, auto out) {
    required(out);
    *out = open(std::filesystem::absolute(required(path)), options);
  });
  serve(api.CreateSessionFromArray, [](const OrtEnv*, const void* bytes, size_t size, auto options,
                                       auto out) {
    required(out);
    *out = open(ModelSource::ofBytes({static_cast<const char*>(required(bytes)), size}), options);
  });
  serveRelease(api.ReleaseSession);

  using onnx::Description;
  using onnx::Signature;
  Arguments<&Signature::inputs, &Signature::inputTypes, &Description::inputs>::serveAs(
      api.SessionGetInputCount, api.SessionGetInputName, api.SessionGetInputTypeInfo);
  Arguments<&Signature::outputs, &Signature::outputTypes, &Description::outputs>::serveAs(
      api.SessionGetOutputCount, api.SessionGetOutputName, api.SessionGetOutputTypeInfo);
  Arguments<&Signature::overridable, &Signature::overridableTypes, &Description::inputs>::serveAs(
      api.SessionGetOverridableInitializerCount, api.SessionGetOverridableInitializerName,
      api.SessionGetOverridableInitializerTypeInfo);
}

}  // namespace mir::stand_in
