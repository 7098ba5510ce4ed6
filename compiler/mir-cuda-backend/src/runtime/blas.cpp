#include "runtime/blas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>

#include "runtime/cublas.h"

namespace mir::cuda {
namespace {

using Precision = CudaOptions::Precision;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

// Calls `create(&handle, arguments...)`, and has `api().*Destroy` called in the end.
template <auto api, auto Destroy, class Handle, class... Parameters>
Owned<Handle> make(cublasStatus_t (*create)(Handle*, Parameters...), auto... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...), "create a handle");
  return {handle, [](Handle old) { checkRelease((api().*Destroy)(old), "destroy a handle"); }};
}

void set(auto setter, const auto& owner, auto attribute, auto value) {
  check(setter(owner.get(), attribute, &value, sizeof value), "describe a product");
}

cudaDataType dataTypeOf(ElementType element) {
  if (element == ElementType::F16) return CUDA_R_16F;
  if (element == ElementType::BF16) return CUDA_R_16BF;
  return element == ElementType::F32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t computeTypeOf(ElementType element, Precision precision) {
  if (element == ElementType::F64) return CUBLAS_COMPUTE_64F;
  if (element != ElementType::F32 || precision == Precision::Full) return CUBLAS_COMPUTE_32F;
  if (precision == Precision::TF32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return precision == Precision::F16 ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F_FAST_16BF;
}

cublasOperation_t operationOf(const Gemm::Matrix& matrix) {
  return matrix.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// Its GELU is the tanh form, so ReLU is the only activation that goes into the call.
cublasLtEpilogue_t epilogueOf(const Gemm& gemm) {
  if (gemm.bias == nullptr)
    return gemm.hasRelu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
  return gemm.hasRelu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
}

// Alpha or beta, which has the type of the sums.
class Factor {
 public:
  Factor(double value, ElementType element) {
    storeScalar(accumulatorOf(element), bytes_.data(), Scalar::ofReal(value));
  }
  const void* address() const { return bytes_.data(); }

 private:
  alignas(double) std::array<std::byte, sizeof(double)> bytes_ = {};
};

// cuBLASLt computes D = alpha * A @ B + beta * C. Without an addend, beta is 0.
const Gemm::Matrix& matrixC(const Gemm& gemm) {
  return gemm.addend.data != nullptr ? gemm.addend : gemm.result;
}

// The largest power of two, up to a limit, that divides the address of every column.
uint32_t alignmentOf(const Gemm::Matrix& matrix, ElementType element) {
  constexpr uint64_t kMostAlignment = 256;
  const uint64_t strideBits = (matrix.pitch | matrix.batchStride) * bytesOf(element);
  return uint32_t{1} << std::countr_zero(addressOf(matrix.data) | strideBits | kMostAlignment);
}

struct Alignments {
  uint32_t a, b, c, d, bias;
};

Alignments alignmentsOf(const Gemm& gemm) {
  const uint32_t bias = alignmentOf({.data = gemm.bias}, gemm.element);
  return {.a = alignmentOf(gemm.a, gemm.element),
          .b = alignmentOf(gemm.b, gemm.element),
          .c = alignmentOf(matrixC(gemm), gemm.element),
          // The bias has no setting of its own, and is read as D is written.
          .d = std::min(alignmentOf(gemm.result, gemm.element), bias),
          .bias = bias};
}

// All of a Gemm that cuBLASLt's choice of algorithm depends on. It looks at the bias's address.
auto keyOf(const Gemm& gemm) {
  const auto layoutOf = [](const Gemm::Matrix& matrix, uint32_t alignment) {
    return std::tuple(matrix.isTransposed, matrix.pitch, matrix.batchStride, alignment);
  };
  const Alignments alignments = alignmentsOf(gemm);
  const std::array layouts = {layoutOf(gemm.a, alignments.a), layoutOf(gemm.b, alignments.b),
                              layoutOf(matrixC(gemm), alignments.c),
                              layoutOf(gemm.result, alignments.d)};
  return std::tuple(gemm.element, gemm.rows, gemm.columns, gemm.depth, gemm.batches,
                    epilogueOf(gemm), alignments.bias, layouts);
}
using Key = decltype(keyOf(Gemm()));

size_t workspaceBytesFor(const Gpu& gpu) {
  constexpr int kHopper = 90;
  constexpr size_t kMiB = 1 << 20;
  return gpu.architecture() >= kHopper ? 32 * kMiB : 4 * kMiB;
}

Owned<cublasLtMatrixLayout_t> describe(const Gemm& gemm, const Gemm::Matrix& matrix, int64_t rows,
                                       int64_t columns) {
  const CublasLt& api = cublasLt();
  if (matrix.isTransposed) std::swap(rows, columns);
  auto layout = make<cublasLt, &CublasLt::cublasLtMatrixLayoutDestroy>(
      api.cublasLtMatrixLayoutCreate, dataTypeOf(gemm.element), rows, columns, matrix.pitch);
  const auto setter = api.cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(gemm.batches));
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batchStride);
  return layout;
}

Owned<cublasLtMatmulPreference_t> preferenceFor(const Gemm& gemm, uint64_t workspaceBytes) {
  const CublasLt& api = cublasLt();
  auto preference = make<cublasLt, &CublasLt::cublasLtMatmulPreferenceDestroy>(
      api.cublasLtMatmulPreferenceCreate);
  const auto setter = api.cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspaceBytes);
  // The other ways to split the depth add their parts up in the result's type.
  set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  const Alignments alignments = alignmentsOf(gemm);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments.a);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments.b);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments.c);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments.d);
  return preference;
}

// cuBLASLt's description of a Gemm, and its answer.
struct Choice {
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a, b, c, d;
  cublasLtMatmulHeuristicResult_t best = {};
  bool isOffered = false;
};

void pointAtBias(const Choice& choice, const Gemm& gemm) {
  if (gemm.bias == nullptr) return;
  set(cublasLt().cublasLtMatmulDescSetAttribute, choice.operation,
      CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<const void*>(gemm.bias));
}

}  // namespace

struct Blas::State {
  CUstream stream;
  Precision precision;
  size_t workspaceBytes;
  Owned<cublasLtHandle_t> lt =
      make<cublasLt, &CublasLt::cublasLtDestroy>(cublasLt().cublasLtCreate);
  Owned<cublasHandle_t> plain = {nullptr, nullptr};
  std::map<Key, Choice> choices = {};

  Choice choose(const Gemm& gemm) const {
    const CublasLt& api = cublasLt();
    auto operation = make<cublasLt, &CublasLt::cublasLtMatmulDescDestroy>(
        api.cublasLtMatmulDescCreate, computeTypeOf(gemm.element, precision),
        dataTypeOf(accumulatorOf(gemm.element)));
    Choice choice = {.operation = std::move(operation),
                     .a = describe(gemm, gemm.a, gemm.rows, gemm.depth),
                     .b = describe(gemm, gemm.b, gemm.depth, gemm.columns),
                     .c = describe(gemm, matrixC(gemm), gemm.rows, gemm.columns),
                     .d = describe(gemm, gemm.result, gemm.rows, gemm.columns)};
    const auto setter = api.cublasLtMatmulDescSetAttribute;
    set(setter, choice.operation, CUBLASLT_MATMUL_DESC_TRANSA, operationOf(gemm.a));
    set(setter, choice.operation, CUBLASLT_MATMUL_DESC_TRANSB, operationOf(gemm.b));
    set(setter, choice.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(gemm));
    pointAtBias(choice, gemm);

    int count = 0;
    const cublasStatus_t status = api.cublasLtMatmulAlgoGetHeuristic(
        lt.get(), choice.operation.get(), choice.a.get(), choice.b.get(), choice.c.get(),
        choice.d.get(), preferenceFor(gemm, workspaceBytes).get(), 1, &choice.best, &count);
    // It calls some combinations of type and epilogue invalid, and others unsupported.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
      return choice;
    check(status, "choose an algorithm");
    choice.isOffered = count > 0 && choice.best.state == CUBLAS_STATUS_SUCCESS;
    return choice;
  }

  const Choice& choiceFor(const Gemm& gemm) {
    const Key key = keyOf(gemm);
    if (const auto known = choices.find(key); known != choices.end()) return known->second;
    constexpr size_t kMostKept = 4096;
    if (choices.size() == kMostKept) choices.clear();
    return choices.emplace(key, choose(gemm)).first->second;
  }

  // With a workspace of ours, cuBLAS adds no allocation to a captured graph.
  cublasHandle_t plainWith(std::byte* workspace) const {
    check(cublas().cublasSetWorkspace(plain.get(), workspace, workspaceBytes), "set a workspace");
    return plain.get();
  }
};

Blas::Blas(const Gpu& gpu, CUstream stream)
    : state_(new State{stream, gpu.precision(), workspaceBytesFor(gpu)}) {}
Blas::~Blas() = default;

size_t Blas::workspaceBytes() const { return state_->workspaceBytes; }

bool Blas::offers(const Gemm& gemm) { return state_->choiceFor(gemm).isOffered; }

void Blas::multiplyFused(const Gemm& gemm, std::byte* workspace) {
  const Choice& choice = state_->choiceFor(gemm);
  pointAtBias(choice, gemm);
  const Factor alpha(gemm.scale, gemm.element);
  const Factor beta(gemm.addend.data != nullptr ? 1 : 0, gemm.element);
  check(cublasLt().cublasLtMatmul(state_->lt.get(), choice.operation.get(), alpha.address(),
                                  gemm.a.data, choice.a.get(), gemm.b.data, choice.b.get(),
                                  beta.address(), matrixC(gemm).data, choice.c.get(),
                                  gemm.result.data, choice.d.get(), &choice.best.algo, workspace,
                                  workspaceBytes(), state_->stream),
        "multiply");
}

void Blas::preparePlain() {
  if (state_->plain) return;
  const Cublas& api = cublas();
  auto handle = make<cublas, &Cublas::cublasDestroy>(api.cublasCreate);
  check(api.cublasSetStream(handle.get(), state_->stream), "set a stream");
  check(api.cublasSetMathMode(handle.get(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "set the precision");
  state_->plain = std::move(handle);
}

void Blas::multiplyPlain(const Gemm& gemm, std::byte* workspace) {
  const cudaDataType type = dataTypeOf(gemm.element);
  const Factor alpha(gemm.scale, gemm.element);
  const Factor beta(0, gemm.element);
  check(cublas().cublasGemmStridedBatchedEx(
            state_->plainWith(workspace), operationOf(gemm.a), operationOf(gemm.b), gemm.rows,
            gemm.columns, gemm.depth, alpha.address(), gemm.a.data, type, gemm.a.pitch,
            gemm.a.batchStride, gemm.b.data, type, gemm.b.pitch, gemm.b.batchStride, beta.address(),
            gemm.result.data, type, gemm.result.pitch, gemm.result.batchStride, gemm.batches,
            computeTypeOf(gemm.element, state_->precision), CUBLAS_GEMM_DEFAULT),
        "multiply");
}

void Blas::multiplyPointerArrays(const Gemm& gemm, std::byte* workspace) {
  const cudaDataType type = dataTypeOf(gemm.element);
  const Factor alpha(gemm.scale, gemm.element);
  const Factor beta(0, gemm.element);
  const auto pointers = [](const Gemm::Matrix& matrix) {
    return reinterpret_cast<void**>(matrix.data);
  };
  check(cublas().cublasGemmBatchedEx(
            state_->plainWith(workspace), operationOf(gemm.a), operationOf(gemm.b), gemm.rows,
            gemm.columns, gemm.depth, alpha.address(), pointers(gemm.a), type, gemm.a.pitch,
            pointers(gemm.b), type, gemm.b.pitch, beta.address(), pointers(gemm.result), type,
            gemm.result.pitch, gemm.batches, computeTypeOf(gemm.element, state_->precision),
            CUBLAS_GEMM_DEFAULT),
        "multiply");
}

}  // namespace mir::cuda
