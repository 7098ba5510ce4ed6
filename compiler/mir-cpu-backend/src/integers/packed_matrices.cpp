#include "integers/packed_matrices.h"

#include "weights.h"

namespace mir::cpu {

PackedMatrices::PackedMatrices(const Request& request, Packing packing)
    : packing_(std::move(packing)) {
  const View& operand = request.step.operands[1];
  const std::optional<Weights> constant =
      Weights::find(request.plan, operand, static_cast<int>(operand.type.rank()));
  if (!constant) return;
  const BoundView& weights = constant->view();
  packed_ = constant->packed(packing_.name(weights), packing_.bytes(weights), [&](std::byte* to) {
    const size_t bytes = packing_.scratchBytes(weights);
    const std::shared_ptr<std::byte> memory = allocateBytes(bytes);
    packing_.pack(to, weights, Scratch(memory.get(), bytes, 0));
  });
}

size_t PackedMatrices::workspaceBytes(const Launch& launch) const {
  if (areConstant()) return 0;
  return alignedSize(packing_.bytes(launch.operands[1])) +
         alignedSize(packing_.scratchBytes(launch.operands[1]));
}

const std::byte* PackedMatrices::get(const Launch& launch) const {
  if (areConstant()) return packed_.get();
  const BoundView& weights = launch.operands[1];
  std::byte* memory = launch.workspace + alignedSize(packing_.bytes(weights));
  packing_.pack(launch.workspace, weights, Scratch(memory, packing_.scratchBytes(weights), 0));
  return launch.workspace;
}

}  // namespace mir::cpu
