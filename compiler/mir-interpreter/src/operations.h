#pragma once

#include <span>

#include "mir/ops.h"

/// One function for each op. The operands have passed the op's type rule.
namespace mir::reference {

using Operands = std::span<const Tensor>;

// functions.cpp
/// `type` is that of the last argument. The caller rounds the result.
Scalar applyFunction(Function function, ElementType type, std::span<const Scalar> arguments);

// elementwise.cpp
Tensor mapFormula(const Formula& formula, Operands operands, const Extents& shape);
Tensor bitcast(const Tensor& x, ElementType to);
Tensor applyEpilogue(const Formula& epilogue, const Tensor& raw, Operands extras);

// movement.cpp
/// Strides that read a dense array of shape `from` as if it were broadcast to `to`.
Extents broadcastStrides(std::span<const int64_t> from, std::span<const int64_t> to);
Tensor transpose(const Tensor& x, const Axes& perm);
Tensor broadcast(const Tensor& x, const Extents& shape);
Tensor slice(const ops::Slice& op, const Tensor& x);
Tensor concat(const ops::Concat& op, Operands parts, const Extents& shape);
Tensor gather(const ops::Gather& op, Operands operands, const Extents& shape);
Tensor scatter(const ops::Scatter& op, Operands operands);

// reductions.cpp
Function functionOf(ops::Reduction kind);
Tensor cumulative(const ops::Cumulative& op, const Tensor& x);
Tensor reduce(const ops::Reduce& op, const Tensor& x, const Extents& shape);
Tensor softmax(const ops::Softmax& op, const Tensor& x);
Tensor norm(const ops::Norm& op, Operands operands);

// windows.cpp
Tensor pool(const ops::Pool& op, const Tensor& x, const Extents& shape);
Tensor conv(const ops::Conv& op, Operands operands, const Extents& shape);

// products.cpp
Tensor fullyConnected(const ops::FullyConnected& op, Operands operands);
Tensor attention(const ops::Attention& op, Operands operands);

// selection.cpp
Tensor topK(const ops::TopK& op, const Tensor& x, const Extents& shape);
Tensor nonZero(const Tensor& x);
std::vector<Tensor> unique(const Tensor& rows);
Tensor nonMaxSuppression(Operands operands);

// transforms.cpp
Tensor fourier(const ops::Fourier& op, const Tensor& x);
Tensor determinant(const Tensor& x, const Extents& shape);

// containers.cpp
Tensor splice(Operands operands);
Tensor item(Operands operands);
Tensor join(const ops::Join& op, const Tensor& sequence);

}  // namespace mir::reference
