// The functions that a program's generated code calls: plain and atomic updates, union-find, failed
// checks, and the driver's accesses to arrays.
//
// Each kind of update is a struct. `of(a, b)` combines two values, and `atomically(slot, value)`
// updates memory and returns the old value.
#include "sets.cuh"

template <class Kind, bool IS_IDEMPOTENT = false> struct ByCompareAndSwap {
  static constexpr bool IDEMPOTENT = IS_IDEMPOTENT;
  template <class T> static DEVICE T atomically(T* slot, T value) {
    return pf::atomic_update(slot, [=](T old) { return Kind::of(old, value); });
  }
};

struct Multiply : ByCompareAndSwap<Multiply> {
  template <class T> static DEVICE T of(T a, T b) {
    if constexpr (pf::is_float<T>)
      return a * b;
    else
      return py::multiply(a, b);
  }
};

struct Add {
  static constexpr bool IDEMPOTENT = false;
  template <class T> static DEVICE T of(T a, T b) {
    if constexpr (pf::is_float<T>)
      return a + b;
    else
      return py::add(a, b);
  }
  template <class T> static DEVICE T atomically(T* slot, T value) {
    return pf::atomic_add(slot, value);
  }
};

template <bool LOWER> struct Extreme {
  static constexpr bool IDEMPOTENT = true;
  template <class T> static DEVICE T of(T a, T b) { return LOWER ? py::min(a, b) : py::max(a, b); }
  template <class T> static DEVICE T atomically(T* slot, T value) {
    return pf::atomic_extreme<LOWER>(slot, value);
  }
};
using Min = Extreme<true>;
using Max = Extreme<false>;

#define BITWISE(Kind, symbol, atomic, idempotent)                              \
  struct Kind {                                                                \
    static constexpr bool IDEMPOTENT = idempotent;                             \
    template <class T> static DEVICE T of(T a, T b) { return a symbol b; }     \
    template <class T> static DEVICE T atomically(T* slot, T value) {          \
      return atomic(reinterpret_cast<pf::Word<T>*>(slot), pf::Word<T>(value)); \
    }                                                                          \
  };
BITWISE(BitwiseOr, |, atomicOr, true)
BITWISE(BitwiseAnd, &, atomicAnd, true)
BITWISE(BitwiseXor, ^, atomicXor, false)

template <class Kind, class T> DEVICE bool changes(T old, T value) {
  return pf::bit_cast<pf::Word<T>>(Kind::of(old, value)) != pf::bit_cast<pf::Word<T>>(old);
}

// Combines `value` into `*slot`, atomically unless the access is exclusive. Returns whether the
// update counts: an idempotent one counts only if it changes the value.
template <class Kind, class T> DEVICE bool update(T* slot, T value, bool exclusive) {
  // These values move in one direction, so a stale read may cost an atomic but never loses an
  // update.
  if (Kind::IDEMPOTENT && !changes<Kind>(*slot, value)) return false;
  if (exclusive) {
    *slot = Kind::of(*slot, value);
    return true;
  }
  const T old = Kind::atomically(slot, value);
  return !Kind::IDEMPOTENT || changes<Kind>(old, value);
}

// A plain store, as a kind of update. All edges store the same value, so any of them may win.
struct Replace {
  template <class T> static DEVICE T of(T, T b) { return b; }
};

// If `wanted`, combines `value` into `kept`, which is one part of a message. Bit `part` of
// `present` says whether that part has a value yet.
template <class Kind, class T>
DEVICE void accumulate(unsigned& present, int part, T& kept, T value, bool wanted) {
  kept = !wanted ? kept : present >> part & 1 ? Kind::of(kept, value) : value;
  present |= unsigned(wanted) << part;
}

// Union-find with path halving. Every parent is less than its child. A stale parent is still an
// ancestor, so plain loads are safe.
DEVICE int find_root(int* parents, int vertex) {
  int parent = parents[vertex];
  for (int above; (above = parents[parent]) != parent; vertex = parent, parent = above) {
    parents[vertex] = above;
  }
  return parent;
}

// Joins the trees of two vertices. If another thread has linked the root first, this goes on from
// the root's new parent, so every attempt makes progress.
DEVICE void unite(int* parents, int a, int b) {
  a = find_root(parents, a);
  b = find_root(parents, b);
  while (a != b) {
    const int high = max(a, b), low = min(a, b);
    const int found = atomicCAS(parents + high, high, low);
    if (found == high) return;
    a = find_root(parents, found);
    b = low;
  }
}

DEVICE void fail(unsigned check) { atomicMax(&block_sums.failure, check); }

// Notes that the driver has read an array. Every block runs the driver, so a barrier must pass
// before any block writes again.
template <class T> DEVICE T read_by_driver(T value) {
  state.has_read = true;
  return value;
}

// Requests a store for the driver. One thread makes it, in a phase of its own.
template <class T> DEVICE int store_for_driver(T* address, T value) {
  state.store_address = address;
  state.store_bytes = sizeof(T);
  memcpy(&state.store_bits, &value, sizeof(T));
  return STORE_ELEMENT;
}

DEVICE void store_element() {
  for (int i = 0; team_thread() == 0 && i < state.store_bytes; i++) {
    static_cast<uint8_t*>(state.store_address)[i] = state.store_bits >> 8 * i;
  }
}
