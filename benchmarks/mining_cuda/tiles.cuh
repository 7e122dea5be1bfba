// Shared by the hand-written kernels. THREADS, D (columns) and K (components) are defined before.

// Copies a row to registers, four values at a time where its length allows.
__device__ __forceinline__ void load_row(float (&x)[D], const float* __restrict__ row) {
  if constexpr (D % 4 == 0) {
#pragma unroll
    for (int j = 0; j < D; j += 4) {
      const float4 four = *reinterpret_cast<const float4*>(row + j);
      x[j] = four.x, x[j + 1] = four.y, x[j + 2] = four.z, x[j + 3] = four.w;
    }
  } else {
#pragma unroll
    for (int j = 0; j < D; j++) x[j] = row[j];
  }
}

__device__ __forceinline__ void share(float* shared, const float* __restrict__ values, int count) {
  for (int e = threadIdx.x; e < count; e += THREADS) shared[e] = values[e];
}

__device__ __forceinline__ void add_over_warp(double* total, double value) {
  value = pf::warp_sum(value);
  if (pf::lane() == 0) atomicAdd(total, value);
}
