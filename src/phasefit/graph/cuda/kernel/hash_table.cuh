// `g.table()`: a hash table with linear probing. Each vertex has its own part of one large array.
//
// A table holds at most degree + 1 keys in twice as many slots, so a probe always finds an empty
// one.
#include "updates.cuh"

constexpr unsigned TABLE_OVERFLOW = 0x7fffffff;  // As in backend.py.

struct Table {
  struct alignas(8) Slot {
    int key, value;
  };

  static constexpr int EMPTY = -1;

  Slot* slots;
  unsigned size, room;

  DEVICE void open(const Job& job, int* memory, long long vertex) {
    const int64_t first = __ldg(job.outgoing.offsets + vertex);
    room = unsigned(__ldg(job.outgoing.offsets + vertex + 1) - first) + 1;
    size = 2 * room;
    slots = reinterpret_cast<Slot*>(memory) + 2 * (first + vertex);
    for (unsigned i = 0; i < size; i++) slots[i] = {EMPTY, 0};
  }

  DEVICE Slot& find(int key) const {
    unsigned i = uint64_t(unsigned(key) * 2654435761u) * size >> 32;
    while (slots[i].key != key && slots[i].key != EMPTY) i = i + 1 == size ? 0 : i + 1;
    return slots[i];
  }

  DEVICE int get(int key) const { return find(key).value; }

  DEVICE void set(int key, int value) {
    Slot& slot = find(key);
    if (slot.key == EMPTY) {
      if (value == 0) return;
      if (room == 0) return fail(TABLE_OVERFLOW);
      room--;
    }
    slot = {key, value};
  }
};
