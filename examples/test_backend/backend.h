#pragma once

#include <mir/backend.h>

/// Runs layer normalisation itself, and leaves every other step to the CPU backend.
std::shared_ptr<const mir::Backend> createNormBackend();
