#pragma once

#include <string>

namespace mir::cuda {

/// Throws if it is missing.
void loadNvrtc();

/// The cubin of `source` for sm_`architecture`, from the disk cache if it is there.
std::string compileKernel(const std::string& source, int architecture);

}  // namespace mir::cuda
