// The end of every kernel's text. From sm_90 on, a kernel is started while the one before it still
// runs, which hides the time that a start takes. It must touch no memory until that one has ended.

extern "C" __global__ void entry(BY_VALUE Arguments arguments) {
  awaitEarlierKernels();
  letNextKernelStart();
  run(arguments);
}
