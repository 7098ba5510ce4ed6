#ifndef MIR_EMULATOR_MODULE_ABI_H
#define MIR_EMULATOR_MODULE_ABI_H

// This text also goes before each kernel's, so it includes nothing.
namespace emulator {

struct Dim3 {
  unsigned x, y, z;
};

/// The one symbol that a compiled kernel exports, as `emulatedModule`.
struct Module {
  unsigned long argumentBytes;
  void (*run)(const void* arguments);
  /// Shared memory is all of the module's zero-initialised data.
  char* sharedBegin;
  char* sharedEnd;

  // The scheduler fills in the rest.
  Dim3 thread, block, blockSize, gridSize;
  void (*barrier)(int line);
  unsigned long long (*shuffleXor)(unsigned mask, unsigned long long value, int lanes);
};

}  // namespace emulator

#endif
