#include "mir/model_files.h"

#include "mir/error.h"
#include "mir/onnx/external_files.h"
#include "mir/support/read_guard.h"

namespace mir {

void protectModelFiles(const ModelSource& model) try {
  ReadGuard::protect(model.path());
  if (model.format() != ModelSource::Format::Onnx) return;
  for (const std::filesystem::path& file : onnx::externalFilesOf(model.path()))
    ReadGuard::protect(model.path().parent_path() / file);
} catch (const Error&) {
  return;
}

}  // namespace mir
