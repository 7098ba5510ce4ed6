#include "runtime/blas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include "runtime/cublas.h"
#include "runtime/handle_pool.h"

namespace mir::cuda {
namespace {

using Precision = CudaOptions::Precision;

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

ElementType resultTypeOf(const Gemm& gemm) {
  return gemm.element == ElementType::I8 ? ElementType::I32 : gemm.element;
}

// That of alpha and beta.
ElementType sumTypeOf(const Gemm& gemm) {
  return gemm.element == ElementType::I8 ? ElementType::I32 : accumulatorOf(gemm.element);
}

cudaDataType dataTypeOf(ElementType element) {
  if (element == ElementType::I8) return CUDA_R_8I;
  if (element == ElementType::I32) return CUDA_R_32I;
  if (element == ElementType::F16) return CUDA_R_16F;
  if (element == ElementType::BF16) return CUDA_R_16BF;
  return element == ElementType::F32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t computeTypeOf(ElementType element, Precision precision) {
  if (element == ElementType::I8) return CUBLAS_COMPUTE_32I;
  if (element == ElementType::F64) return CUBLAS_COMPUTE_64F;
  if (element != ElementType::F32 || precision == Precision::Full) return CUBLAS_COMPUTE_32F;
  if (precision == Precision::TF32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return precision == Precision::F16 ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F_FAST_16BF;
}

cublasOperation_t operationOf(const Gemm::Matrix& matrix) {
  return matrix.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// No activation goes into the call: its GELU is the tanh form, and its ReLU turns NaN into 0.
cublasLtEpilogue_t epilogueOf(const Gemm& gemm) {
  return gemm.bias != nullptr ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// Alpha or beta.
class Factor {
 public:
  Factor(double value, const Gemm& gemm) {
    const ElementType type = sumTypeOf(gemm);
    storeScalar(type, bytes_.data(), castScalar(Scalar::ofReal(value), ElementType::F64, type));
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
          .c = alignmentOf(matrixC(gemm), resultTypeOf(gemm)),
          // The bias has no setting of its own, and is read as D is written.
          .d = std::min(alignmentOf(gemm.result, resultTypeOf(gemm)), bias),
          .bias = bias};
}

// All of a Gemm that cuBLASLt's choice of algorithm depends on. It looks at the bias's address.
std::vector<int64_t> keyOf(const Gemm& gemm) {
  const Alignments alignments = alignmentsOf(gemm);
  std::vector<int64_t> key = {static_cast<int64_t>(gemm.element),
                              gemm.rows,
                              gemm.columns,
                              gemm.depth,
                              gemm.batches,
                              epilogueOf(gemm),
                              alignments.a,
                              alignments.b,
                              alignments.c,
                              alignments.d,
                              alignments.bias};
  for (const Gemm::Matrix& matrix : {gemm.a, gemm.b, matrixC(gemm), gemm.result})
    key.insert(key.end(), {operationOf(matrix), matrix.pitch, matrix.batchStride});
  return key;
}

// `batches` is nothing for cuBLASLt.
std::vector<int64_t> identityOf(const Gemm& gemm, std::optional<Blas::Batches> batches,
                                std::byte* workspace) {
  std::vector<int64_t> identity = keyOf(gemm);
  identity.push_back(batches ? static_cast<int64_t>(*batches) : -1);
  identity.push_back(std::bit_cast<int64_t>(gemm.scale));
  for (std::byte* address :
       {gemm.a.data, gemm.b.data, gemm.result.data, gemm.addend.data, gemm.bias, workspace})
    identity.push_back(std::bit_cast<int64_t>(address));
  return identity;
}

size_t workspaceBytesFor(const Gpu& gpu) {
  constexpr size_t kMiB = 1 << 20;
  return gpu.architecture() >= kHopper ? 32 * kMiB : 4 * kMiB;
}

Owned<cublasLtMatrixLayout_t> describe(const Gemm& gemm, const Gemm::Matrix& matrix,
                                       ElementType element, int64_t rows, int64_t columns) {
  const CublasLt& api = cublasLt();
  if (matrix.isTransposed) std::swap(rows, columns);
  auto layout = make<cublasLt, &CublasLt::cublasLtMatrixLayoutDestroy>(
      api.cublasLtMatrixLayoutCreate, dataTypeOf(element), rows, columns, matrix.pitch);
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

cublasLtHandle_t createLt() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLt().cublasLtCreate(&handle), "start");
  return handle;
}

cublasHandle_t createPlain() {
  cublasHandle_t handle = nullptr;
  check(cublas().cublasCreate(&handle), "start");
  check(cublas().cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "set the precision");
  return handle;
}

}  // namespace

struct Blas::State {
  const Gpu& gpu;
  Precision precision;
  size_t workspaceBytes;
  HandlePool<cublasLtHandle_t>::Lease lt = HandlePool<cublasLtHandle_t>::lease(gpu, createLt);
  HandlePool<cublasHandle_t>::Lease plain = nullptr;
  std::map<std::vector<int64_t>, std::shared_ptr<Choice>> choices = {};
  std::set<std::vector<int64_t>> refusedByPlain = {};

  Choice choose(const Gemm& gemm) const {
    const CublasLt& api = cublasLt();
    auto operation = make<cublasLt, &CublasLt::cublasLtMatmulDescDestroy>(
        api.cublasLtMatmulDescCreate, computeTypeOf(gemm.element, precision),
        dataTypeOf(sumTypeOf(gemm)));
    Choice choice = {
        .operation = std::move(operation),
        .a = describe(gemm, gemm.a, gemm.element, gemm.rows, gemm.depth),
        .b = describe(gemm, gemm.b, gemm.element, gemm.depth, gemm.columns),
        .c = describe(gemm, matrixC(gemm), resultTypeOf(gemm), gemm.rows, gemm.columns),
        .d = describe(gemm, gemm.result, resultTypeOf(gemm), gemm.rows, gemm.columns)};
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

  std::shared_ptr<Choice> choiceFor(const Gemm& gemm) {
    std::vector<int64_t> key = keyOf(gemm);
    if (const auto known = choices.find(key); known != choices.end()) return known->second;
    constexpr size_t kMostKept = 4096;
    if (choices.size() == kMostKept) choices.clear();
    return choices.emplace(std::move(key), std::make_shared<Choice>(choose(gemm))).first->second;
  }

  cublasStatus_t multiplyFused(const Gemm& gemm, const Choice& choice, std::byte* workspace,
                               CUstream stream) const {
    pointAtBias(choice, gemm);
    const Factor alpha(gemm.scale, gemm);
    const Factor beta(gemm.addend.data != nullptr ? 1 : 0, gemm);
    return cublasLt().cublasLtMatmul(
        lt.get(), choice.operation.get(), alpha.address(), gemm.a.data, choice.a.get(), gemm.b.data,
        choice.b.get(), beta.address(), matrixC(gemm).data, choice.c.get(), gemm.result.data,
        choice.d.get(), &choice.best.algo, workspace, workspaceBytes, stream);
  }

  cublasStatus_t multiplyPlain(const Gemm& gemm, Batches batches, std::byte* workspace,
                               CUstream stream) const {
    const Cublas& api = cublas();
    check(api.cublasSetStream(plain.get(), stream), "set a stream");
    // With a workspace of ours, cuBLAS adds no allocation to a captured graph.
    check(api.cublasSetWorkspace(plain.get(), workspace, workspaceBytes), "set a workspace");
    const cudaDataType type = dataTypeOf(gemm.element);
    const cublasComputeType_t compute = computeTypeOf(gemm.element, precision);
    const Factor alpha(gemm.scale, gemm);
    const Factor beta(0, gemm);
    if (batches == Batches::Strided) {
      return api.cublasGemmStridedBatchedEx(
          plain.get(), operationOf(gemm.a), operationOf(gemm.b), gemm.rows, gemm.columns,
          gemm.depth, alpha.address(), gemm.a.data, type, gemm.a.pitch, gemm.a.batchStride,
          gemm.b.data, type, gemm.b.pitch, gemm.b.batchStride, beta.address(), gemm.result.data,
          type, gemm.result.pitch, gemm.result.batchStride, gemm.batches, compute,
          CUBLAS_GEMM_DEFAULT);
    }
    const auto list = [](const Gemm::Matrix& matrix) {
      return reinterpret_cast<void**>(matrix.data);
    };
    return api.cublasGemmBatchedEx(plain.get(), operationOf(gemm.a), operationOf(gemm.b), gemm.rows,
                                   gemm.columns, gemm.depth, alpha.address(), list(gemm.a), type,
                                   gemm.a.pitch, list(gemm.b), type, gemm.b.pitch, beta.address(),
                                   list(gemm.result), type, gemm.result.pitch, gemm.batches,
                                   compute, CUBLAS_GEMM_DEFAULT);
  }
};

Blas::Blas(const Gpu& gpu) : state_(new State{gpu, gpu.precision(), workspaceBytesFor(gpu)}) {}
Blas::~Blas() = default;

size_t Blas::workspaceBytes() const { return state_->workspaceBytes; }

std::optional<LibraryCall> Blas::fused(const Gemm& gemm, std::byte* workspace) {
  const std::shared_ptr<Choice> choice = state_->choiceFor(gemm);
  if (!choice->isOffered) return std::nullopt;
  const auto run = [=, state = state_.get()](CUstream stream) {
    const cublasStatus_t status = state->multiplyFused(gemm, *choice, workspace, stream);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) return check(status, "multiply");
    choice->isOffered = false;
    throw LateRefusal();
  };
  return LibraryCall{identityOf(gemm, std::nullopt, workspace), run};
}

std::optional<LibraryCall> Blas::plain(const Gemm& gemm, Batches batches, std::byte* workspace) {
  if (!isFloat(gemm.element) || state_->refusedByPlain.contains(keyOf(gemm))) return std::nullopt;
  if (!state_->plain) state_->plain = HandlePool<cublasHandle_t>::lease(state_->gpu, createPlain);
  const auto run = [=, state = state_.get()](CUstream stream) {
    const cublasStatus_t status = state->multiplyPlain(gemm, batches, workspace, stream);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) return check(status, "multiply");
    state->refusedByPlain.insert(keyOf(gemm));
    throw LateRefusal();
  };
  return LibraryCall{identityOf(gemm, batches, workspace), run};
}

}  // namespace mir::cuda
