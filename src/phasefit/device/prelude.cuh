// Types and helpers that are put before every kernel. NVRTC has no standard library, and no source
// includes a CUDA header.

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

namespace pf {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

template <class A, class B> constexpr bool same_type = false;
template <class A> constexpr bool same_type<A, A> = true;
template <class T> constexpr bool is_float = same_type<T, float> || same_type<T, double>;

__device__ __forceinline__ int lane() { return threadIdx.x % WARP; }
__device__ __forceinline__ unsigned lanes_below() { return (1u << lane()) - 1; }
__device__ __forceinline__ int64_t grid_threads() { return int64_t(gridDim.x) * blockDim.x; }
__device__ __forceinline__ int64_t grid_thread() {
  return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t nanoseconds() {
#ifdef __CUDA_ARCH__
  int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return clock64();
#endif
}

template <class To, class From> __device__ __forceinline__ To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <int BYTES> struct WordOf;
template <> struct WordOf<4> {
  using type = uint32_t;
  using signed_type = int32_t;
};
template <> struct WordOf<8> {
  using type = uint64_t;
  using signed_type = int64_t;
};
template <class T> using Word = typename WordOf<sizeof(T)>::type;

// A load that the compiler cannot drop or hoist, and that bypasses the L1 cache.
template <class T> __device__ __forceinline__ T load_volatile(const T* address) {
  return *static_cast<const volatile T*>(address);
}

// The atomics take any type of four or eight bytes, and return the old value.

template <class T> __device__ __forceinline__ T atomic_cas(T* address, T expected, T desired) {
  return bit_cast<T>(atomicCAS(reinterpret_cast<Word<T>*>(address), bit_cast<Word<T>>(expected),
                               bit_cast<Word<T>>(desired)));
}

// Replaces *address by change(*address) in a compare-and-swap loop. An unchanged value is not
// written.
template <class T, class Change>
__device__ __forceinline__ T atomic_update(T* address, Change change) {
  T found = load_volatile(address);
  while (true) {
    const T expected = found, desired = change(expected);
    if (bit_cast<Word<T>>(desired) == bit_cast<Word<T>>(expected)) return found;
    found = atomic_cas(address, expected, desired);
    if (bit_cast<Word<T>>(found) == bit_cast<Word<T>>(expected)) return found;
  }
}

template <class T> __device__ __forceinline__ T atomic_add(T* address, T value) {
  if constexpr (same_type<T, int64_t>) {
    return atomicAdd(reinterpret_cast<uint64_t*>(address), uint64_t(value));
  } else {
    return atomicAdd(address, value);
  }
}

// An atomic minimum if LOWER, or else a maximum. Non-negative floats are ordered like signed
// integers, and negative ones in reverse like unsigned integers. So one integer atomic is enough
// for any float but NaN.
template <bool LOWER, class T> __device__ __forceinline__ T atomic_extreme(T* address, T value) {
  if constexpr (is_float<T>) {
    using Signed = typename WordOf<sizeof(T)>::signed_type;
    const Signed bits = bit_cast<Signed>(value);
    if (bits >= 0) {
      return bit_cast<T>(atomic_extreme<LOWER>(reinterpret_cast<Signed*>(address), bits));
    }
    return bit_cast<T>(atomic_extreme<!LOWER>(reinterpret_cast<Word<T>*>(address), Word<T>(bits)));
  } else if constexpr (LOWER) {
    return atomicMin(address, value);
  } else {
    return atomicMax(address, value);
  }
}

template <class T> __device__ __forceinline__ T atomic_min(T* address, T value) {
  return atomic_extreme<true>(address, value);
}

template <class T> __device__ __forceinline__ T atomic_max(T* address, T value) {
  return atomic_extreme<false>(address, value);
}

// The collectives below are called by all the lanes of a warp.

// Combines the values of each aligned group of `width` lanes. Every lane gets its group's result.
template <class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine, int width = WARP) {
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, T(__shfl_xor_sync(ALL_LANES, value, distance)));
  }
  return value;
}

template <class T> __device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

// Returns the sum over this lane and the lanes below it.
template <class T> __device__ __forceinline__ T warp_inclusive_sum(T value) {
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T below = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

// A device-wide acquire-release fence. It is weaker than __threadfence(), which is sequentially
// consistent.
__device__ __forceinline__ void fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
  __threadfence();
#endif
}

// A barrier for all threads of a cooperative launch. `arrivals` is a word of device memory that
// starts at zero, and can be used again by the next launch.
//
// The blocks together add 2^31, so the word's top bit flips when the last one arrives. The block
// barrier and the fence before the addition release this block's writes to the device. The fence
// and the block barrier after the wait acquire those of the other blocks. With `back_off`, a block
// that expects a long wait sleeps between polls.
__device__ __forceinline__ void grid_barrier(unsigned* arrivals, bool back_off = false) {
  constexpr unsigned FLIP = 1u << 31;
  __syncthreads();
  if (threadIdx.x == 0) {
    fence();
    const unsigned before = atomicAdd(arrivals, blockIdx.x == 0 ? FLIP - (gridDim.x - 1) : 1);
    while (((load_volatile(arrivals) ^ before) & FLIP) == 0) {
      if (back_off) __nanosleep(200);
    }
    fence();
  }
  __syncthreads();
}

}  // namespace pf
