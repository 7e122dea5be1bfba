// CUDA C++ for g++: with this header in front, a kernel's source compiles unchanged.
// It includes no standard header, because NVRTC has none, and because they are slow to parse.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The runtime gives each block its own copy of this library's thread-local storage.
#define __shared__ static thread_local
#define UNCHECKED __attribute__((no_sanitize("thread", "undefined"))) inline

typedef unsigned long size_t;
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

#define VECTORS(name, T)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                       \
  struct alignas(16) name##4 { T x, y, z, w; };                            \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }               \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(longlong, long long)
VECTORS(float, float) VECTORS(double, double)

#define memcpy __builtin_memcpy

namespace emulator {

template <class To, class From> UNCHECKED To reinterpret(From from) {
  To to{};
  memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

inline int lane() { return threadIdx.x % warpSize; }

// A lane whose source lies outside its group of `width` lanes keeps its own value.
template <class T> T shuffle(unsigned mask, T value, int source, int width) {
  if (source < 0 || source / width != lane() / width) source = lane();
  const Bits bits = reinterpret<Bits>(value);
  return reinterpret<T>(warp_collective(WarpOperation::shuffle, mask, bits, source));
}

template <class T> struct Exactly { using type = T; };

template <size_t... I> struct Indices {};

template <class... Parameters, size_t... I>
UNCHECKED void call(void (*kernel)(Parameters...), const Bits* arguments, Indices<I...>) {
  kernel(reinterpret<Parameters>(arguments[I])...);
}

template <class... Parameters> void call(void (*kernel)(Parameters...), const Bits* arguments) {
  call(kernel, arguments, Indices<__integer_pack(sizeof...(Parameters))...>{});
}

}  // namespace emulator

#define EXPORT_KERNEL(kernel) \
  extern "C" void call_##kernel(const emulator::Bits* packed) { emulator::call(kernel, packed); }

// Makes the loader allocate this library's thread-local storage, and says where it is.
extern "C" void* shared_anchor() {
  alignas(16) static thread_local char anchor;
  return &anchor;
}

// Synchronisation

#define __syncthreads() ((void)emulator::block_barrier(__LINE__, false))
#define __syncthreads_count(vote) emulator::block_barrier(__LINE__, vote)
#define __syncthreads_or(vote) int(emulator::block_barrier(__LINE__, vote) != 0)
#define __syncthreads_and(vote) int(emulator::block_barrier(__LINE__, !(vote)) == 0)
inline void __syncwarp(unsigned mask = ~0u) {
  emulator::warp_collective(emulator::WarpOperation::sync, mask, 0);
}
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __nanosleep(unsigned) {}
inline long long clock64() { return emulator::clock(); }

// Warp collectives

// The least that a card may answer: it promises no convergence.
inline unsigned __activemask() { return 1u << emulator::lane(); }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  const int group = emulator::lane() & -width;
  return emulator::shuffle(mask, value, group | (source & (width - 1)), width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = warpSize) {
  return emulator::shuffle(mask, value, emulator::lane() - delta, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
  return emulator::shuffle(mask, value, emulator::lane() + delta, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int source = emulator::lane() ^ bits;  // An earlier group may be read, a later one not.
  return emulator::shuffle(mask, value, source, source < emulator::lane() ? warpSize : width);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::warp_collective(emulator::WarpOperation::ballot, mask, vote != 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == mask; }
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  const auto bits = emulator::reinterpret<emulator::Bits>(value);
  return emulator::warp_collective(emulator::WarpOperation::match, mask, bits);
}

// Atomics and special loads. Nothing else runs between the check and the access.

#define ATOMIC(name, result)                                                                \
  template <class T> UNCHECKED T name(T* address, typename emulator::Exactly<T>::type value) { \
    emulator::access(address, sizeof(T), emulator::Access::atomic);                         \
    const T old = *address;                                                                 \
    *address = result;                                                                      \
    return old;                                                                             \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <class T>
UNCHECKED T atomicCAS(T* address, typename emulator::Exactly<T>::type expected,
                      typename emulator::Exactly<T>::type desired) {
  emulator::access(address, sizeof(T), emulator::Access::atomic);
  const T old = *address;
  if (old == expected) *address = desired;
  return old;
}

template <class T> UNCHECKED T __ldg(const T* address) {
  emulator::access(address, sizeof(T), emulator::Access::read_only_cache);
  return *address;
}
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }

// Bits

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::Bits(a) * b >> 32; }
inline int __float_as_int(float x) { return emulator::reinterpret<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::reinterpret<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::reinterpret<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::reinterpret<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::reinterpret<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::reinterpret<double>(x); }

// Mathematics

#define MATH(name, parameters, arguments)                                                 \
  namespace emulator_math {                                                               \
  inline double name parameters(double) { return __builtin_##name arguments; }            \
  inline float name parameters(float) { return __builtin_##name##f arguments; }           \
  inline float name##f parameters(float) { return __builtin_##name##f arguments; }        \
  }
#define ONE(T) (T x)
#define TWO(T) (T x, T y)
#define THREE(T) (T x, T y, T z)
#define UNARY(name) MATH(name, ONE, (x))
#define BINARY(name) MATH(name, TWO, (x, y))
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
UNARY(lgamma) UNARY(tgamma) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round)
UNARY(rint) UNARY(nearbyint) BINARY(pow) BINARY(fmod) BINARY(fmin) BINARY(fmax) BINARY(atan2)
BINARY(hypot) BINARY(copysign) BINARY(nextafter) MATH(fma, THREE, (x, y, z))

namespace emulator_math {
inline float __fdividef(float x, float y) { return x / y; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T ldexp(T x, int exponent) { return __builtin_ldexp(x, exponent); }
template <class T> T frexp(T x, int* exponent) { return __builtin_frexp(x, exponent); }
template <class T> long long llrint(T x) { return __builtin_llrint(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
template <class T> T abs(T x) { return x <= 0 ? 0 - x : x; }
inline long long llabs(long long x) { return abs(x); }
// As on a card, a NaN loses to a number.
template <class A, class B> auto min(A a, B b) -> decltype(a + b) {
  return b < a || a != a ? b : a;
}
template <class A, class B> auto max(A a, B b) -> decltype(a + b) {
  return b > a || a != a ? b : a;
}
}  // namespace emulator_math
using namespace emulator_math;

#undef ONE
#undef TWO
#undef THREE
