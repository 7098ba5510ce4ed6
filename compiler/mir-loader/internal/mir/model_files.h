#pragma once

#include "mir/loader.h"

namespace mir {

/// Has the thread's ReadGuard protect the model's file and all of its external data, even what
/// loading would not touch. It doesn't throw: what is wrong with a model is for loading to say.
void protectModelFiles(const ModelSource& model);

}  // namespace mir
