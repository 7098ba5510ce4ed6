// Stands in for libFuzzer: runs a target on each file named.

#include <iostream>

#include "exercise.h"
#include "mir/support/files.h"

size_t LLVMFuzzerMutate(uint8_t* /*data*/, size_t size, size_t /*maxSize*/) { return size; }

int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    std::cout << path << std::endl;
    mir::fuzz::attempt([&] {
      const mir::MappedFile file = mir::mapFile(path);
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.bytes.data()),
                             file.bytes.size());
    });
  }
}
