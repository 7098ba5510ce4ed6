#pragma once

#include <optional>

#include "instruction_sets/microkernel.h"
#include "mir/formula.h"

namespace mir::cpu {

struct PeeledActivation {
  Activation activation;
  Formula rest;
};

/// The longest start of a float32 epilogue that is an Activation, however it is spelled.
std::optional<PeeledActivation> peelActivation(const Formula& epilogue);

}  // namespace mir::cpu
