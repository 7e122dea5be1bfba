// Sets `count` elements of `bytes` bytes each to the low bytes of `pattern`.
extern "C" __global__ void fill(void* array, int64_t count, int bytes, uint64_t pattern) {
  for (int64_t i = pf::grid_thread(); i < count; i += pf::grid_threads()) {
    if (bytes == 2) static_cast<uint16_t*>(array)[i] = pattern;
    if (bytes == 4) static_cast<uint32_t*>(array)[i] = pattern;
    if (bytes == 8) static_cast<uint64_t*>(array)[i] = pattern;
  }
}
