#include "memory.h"
#include "mir/loading.h"
#include "mir/open_model.h"
#include "sessions.h"

struct OrtModelMetadata : mir::onnx::Metadata {};

namespace mir::stand_in {
namespace {

using onnx::Metadata;
using Given = const OrtModelMetadata*;

template <std::string Metadata::*Field>
void serveText(auto& entry) {
  serve(entry, [](Given metadata, OrtAllocator* allocator, char** out) {
    *required(out) = allocateText(allocator, required(metadata)->*Field);
  });
}

}  // namespace

void serveMetadata(OrtApi& api) {
  serve(api.SessionGetModelMetadata, [](const OrtSession* session, auto out) {
    const onnx::Source* source = modelOf(required(session)->session).declarations();
    *required(out) =
        new OrtModelMetadata{source != nullptr ? source->description().metadata : Metadata()};
  });
  serveRelease(api.ReleaseModelMetadata);
  serveText<&Metadata::producer>(api.ModelMetadataGetProducerName);
  serveText<&Metadata::graphName>(api.ModelMetadataGetGraphName);
  serveText<&Metadata::domain>(api.ModelMetadataGetDomain);
  serveText<&Metadata::description>(api.ModelMetadataGetDescription);
  serveText<&Metadata::graphDescription>(api.ModelMetadataGetGraphDescription);
  serve(api.ModelMetadataGetVersion,
        [](Given metadata, int64_t* out) { *required(out) = required(metadata)->version; });
  serve(api.ModelMetadataLookupCustomMetadataMap,
        [](Given metadata, OrtAllocator* allocator, const char* key, char** out) {
          const auto found = required(metadata)->properties.find(required(key));
          const bool isPresent = found != metadata->properties.end();
          *required(out) = isPresent ? allocateText(allocator, found->second) : nullptr;
        });
  serve(api.ModelMetadataGetCustomMetadataMapKeys,
        [](Given metadata, OrtAllocator* allocator, char*** out, int64_t* count) {
          *required(count) = std::ssize(required(metadata)->properties);
          required(out);
          std::vector<char*> keys;
          for (const auto& [key, value] : metadata->properties)
            keys.push_back(allocateText(allocator, key));
          *out = allocateCopy<char*>(allocator, keys);
        });
}

}  // namespace mir::stand_in
