#include "runtime/dnn.h"

namespace mir::cuda {

std::unique_ptr<Dnn> Dnn::open(const Gpu& /*gpu*/) { return nullptr; }

}  // namespace mir::cuda
