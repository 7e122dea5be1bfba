// Sums [D] and the lower triangle of products [D][D] about an anchor. A tile of rows is centred once,
// into shared memory, and each thread sums a 4 x 4 patch of the triangle over some of its rows.
#include "tiles.cuh"

constexpr int TILE = 128, QUADS = D / 4, PATCHES = QUADS * (QUADS + 1) / 2, GROUPS = THREADS / PATCHES;
static_assert(D % 4 == 0 && THREADS % QUADS == 0 && GROUPS > 0);

extern "C" __global__ void __launch_bounds__(THREADS, 1)
pca(const float* __restrict__ points, int64_t count, const float* __restrict__ anchor, double* out) {
  __shared__ float4 tile[TILE * QUADS];
  const int group = threadIdx.x / PATCHES, quad = threadIdx.x % QUADS;
  int down = 0, across = threadIdx.x % PATCHES;
  while (across > down) across -= ++down;
  const float4 shift = reinterpret_cast<const float4*>(anchor)[quad];
  double sums[4] = {}, products[4][4] = {};

  for (int64_t first = int64_t(blockIdx.x) * TILE; first < count; first += int64_t(gridDim.x) * TILE) {
    float tile_sums[4] = {}, patch[4][4] = {};
#pragma unroll
    for (int n = 0; n < TILE * QUADS / THREADS; n++) {
      const int e = n * THREADS + threadIdx.x;
      float4 x = shift;
      if (first + e / QUADS < count) x = reinterpret_cast<const float4*>(points)[first * QUADS + e];
      tile[e] = x = make_float4(x.x - shift.x, x.y - shift.y, x.z - shift.z, x.w - shift.w);
      tile_sums[0] += x.x, tile_sums[1] += x.y, tile_sums[2] += x.z, tile_sums[3] += x.w;
    }
    __syncthreads();
    for (int row = group < GROUPS ? group : TILE; row < TILE; row += GROUPS) {
      const float4 u = tile[row * QUADS + down], v = tile[row * QUADS + across];
      const float a[4] = {u.x, u.y, u.z, u.w}, b[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
      for (int c = 0; c < 16; c++) patch[c / 4][c % 4] += a[c / 4] * b[c % 4];
    }
#pragma unroll
    for (int c = 0; c < 16; c++) products[c / 4][c % 4] += patch[c / 4][c % 4];
#pragma unroll
    for (int c = 0; c < 4; c++) sums[c] += tile_sums[c];
    __syncthreads();
  }
#pragma unroll
  for (int c = 0; c < 4; c++) atomicAdd(out + 4 * quad + c, sums[c]);
#pragma unroll
  for (int c = 0; c < 16; c++) {
    const int a = 4 * down + c / 4, b = 4 * across + c % 4;
    if (group < GROUPS && b <= a) atomicAdd(out + D + a * D + b, products[c / 4][c % 4]);
  }
}
