// Runs a grid on one CPU thread, with a fiber for each CUDA thread and a seeded random scheduler.
//
// Kernels are built with -fsanitize=thread, and the hooks at the end of this file stand in for
// that sanitizer's library. So every load and store comes through access(), which checks it and
// is where a thread can be preempted.
#include "runtime.h"

#include <link.h>
#include <sys/mman.h>
#include <time.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;

// Saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" void switch_stack(void** saved, void* next);
asm(R"(
  .text
  .hidden switch_stack
  .globl switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

namespace emulator {

struct Range {
  char *begin, *end;
  size_t size() const { return end - begin; }
  bool holds(const void* address, int bytes) const {
    return address >= begin && static_cast<const char*>(address) + bytes <= end;
  }
};

// Mirrored in device.py.
struct Launch {
  void (*kernel)(const Bits*);
  void* (*shared_anchor)();
  const Bits* arguments;
  const Range* arrays;
  Bits array_count, blocks, threads, shared_bytes, cooperative, seed;
  char fault[256];
};

namespace {

constexpr int LANES = 32;
constexpr size_t STACK_BYTES = 65536 + 192;  // The odd part spreads the stacks over cache sets.
constexpr int BLOCKS_AT_ONCE = 2;            // Unless the launch is cooperative.
constexpr int LONGEST_TURN = 4096;           // Thread switches before another block runs.
constexpr Bits LONGEST_WAIT = 3'000'000;     // Volatile reads while nothing else happens.
constexpr unsigned char POISON = 0xCD;

enum class State { ready, at_warp, at_barrier, exited };

struct Thread {
  void* stack_pointer;
  char* stack;
  int index;
  State state;
  WarpOperation operation;
  unsigned mask;
  int source;
  Bits value, result;
  unsigned syncs_with[LANES];  // How often it has met each lane of its warp in __syncwarp.
};

// The last access of one kind to a word of shared memory.
struct Touch {
  int thread;
  Bits epoch;
  unsigned syncs;
};
struct Shadow {
  Touch read, write, atomic;
};

struct Block {
  unsigned index;
  Bits epoch;  // Accesses in different epochs have a barrier between them.
  std::vector<Thread> threads;
  std::vector<Thread*> ready;
  int waiting, barrier_line, votes;
  std::vector<char> static_shared;
  std::vector<long double> dynamic_shared;  // The type gives 16-byte alignment.
  std::vector<Shadow> shadows;
};

struct ArrayUse {
  bool written, read_through_cache;
};

Launch* launch;
std::vector<Block> blocks;
std::vector<ArrayUse> array_uses;
Block* block;
Thread* thread;
void* scheduler;
Range stacks, library, static_shared;
Bits random_state, epochs, waited;
int live_threads, turn;

Bits random_below(Bits bound) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 7;
  random_state ^= random_state << 17;
  return (random_state >> 32) * bound >> 32;
}

void wake(Thread& sleeper) {
  sleeper.state = State::ready;
  block->ready.push_back(&sleeper);
}

void suspend() { switch_stack(&thread->stack_pointer, scheduler); }

void yield() {
  wake(*thread);
  suspend();
}

// Ends the launch: the thread is never resumed.
__attribute__((format(printf, 1, 2))) void fail(const char* format, ...) {
  const int used = sprintf(launch->fault, "block %u, thread %d: ", block->index, thread->index);
  va_list values;
  va_start(values, format);
  vsnprintf(launch->fault + used, sizeof launch->fault - used, format, values);
  va_end(values);
  suspend();
}

Bits warp_result(const Thread* warp, const Thread& member) {
  if (member.operation == WarpOperation::shuffle) {
    return member.mask >> member.source & 1 ? warp[member.source].value
                                            : 0x0101010101010101 * POISON;
  }
  const Bits wanted = member.operation == WarpOperation::match ? member.value : 1;
  unsigned lanes = 0;
  for (unsigned rest = member.mask; rest; rest &= rest - 1) {
    if (warp[__builtin_ctz(rest)].value == wanted) lanes |= rest & -rest;
  }
  return lanes;
}

bool races_with(const Touch& earlier) {
  if (earlier.epoch != block->epoch || earlier.thread == thread->index) return false;
  return earlier.thread / LANES != thread->index / LANES ||
         thread->syncs_with[earlier.thread % LANES] <= earlier.syncs;
}

void check_shared(size_t offset, int bytes, Access kind) {
  for (int word = 0; word < bytes / 4; word++) {
    Shadow& shadow = block->shadows[offset / 4 + word];
    const auto check = [](const Touch& earlier, const char* what) {
      if (races_with(earlier))
        fail("shared-memory race with %s by thread %d", what, earlier.thread);
    };
    check(shadow.write, "a write");
    if (kind != Access::read) check(shadow.read, "a read");
    if (kind != Access::atomic) check(shadow.atomic, "an atomic");
    Touch& last = kind == Access::read    ? shadow.read
                  : kind == Access::write ? shadow.write
                                          : shadow.atomic;
    last = {thread->index, block->epoch, thread->syncs_with[thread->index % LANES]};
  }
}

void check_global(const void* address, int bytes, Access kind, bool writes) {
  for (size_t i = 0; i < launch->array_count; i++) {
    if (!launch->arrays[i].holds(address, bytes)) continue;
    ArrayUse& use = array_uses[i];
    use.written |= writes;
    use.read_through_cache |= kind == Access::read_only_cache;
    if (use.written && use.read_through_cache) fail("__ldg of an array that this launch writes");
    return;
  }
  fail("out-of-bounds %s of %d bytes", writes ? "write" : "read", bytes);
}

bool is_private(const void* address, int bytes) {
  return size_t(static_cast<const char*>(address) - thread->stack) < STACK_BYTES ||
         library.holds(address, bytes);
}

void check(const void* address, int bytes, Access kind, bool writes) {
  if (reinterpret_cast<size_t>(address) % bytes) fail("misaligned access of %d bytes", bytes);
  const char* byte = static_cast<const char*>(address);
  char* dynamic = static_cast<char*>(dynamic_shared());
  if (static_shared.holds(address, bytes)) {
    check_shared(launch->shared_bytes + 4 + (byte - static_shared.begin), bytes, kind);
  } else if (Range{dynamic, dynamic + launch->shared_bytes}.holds(address, bytes)) {
    check_shared(byte - dynamic, bytes, kind);
  } else {
    check_global(address, bytes, kind, writes);
  }
}

// A volatile read may be a spin, so it always lets the others run.
void volatile_access(const void* address, int bytes, bool writes) {
  if (is_private(address, bytes)) return;
  if (block->ready.empty()) turn = 0;
  if (++waited > LONGEST_WAIT) fail("livelock: it spins on a value that nobody changes");
  yield();
  check(address, bytes, Access::atomic, writes);
}

// A struct is copied in pieces, of which only the bounds matter.
void range_access(const char* address, size_t bytes, Access kind) {
  access(address, 1, kind);
  access(address + bytes - 1, 1, kind);
}

void thread_main() {
  launch->kernel(launch->arguments);
  live_threads--;
  thread->state = State::exited;
  suspend();
}

int find_kernel_library(dl_phdr_info* info, size_t, void*) {
  char* base = reinterpret_cast<char*>(info->dlpi_addr);
  char* storage = static_cast<char*>(info->dlpi_tls_data);
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const auto& segment = info->dlpi_phdr[i];
    if (segment.p_type == PT_LOAD) library = {base, base + segment.p_vaddr + segment.p_memsz};
    if (segment.p_type == PT_TLS) static_shared = {storage, storage + segment.p_memsz};
  }
  return base && library.holds(reinterpret_cast<void*>(launch->kernel), 1);
}

void reserve_stacks(size_t count) {
  if (stacks.size() >= count * STACK_BYTES) return;
  if (stacks.begin) munmap(stacks.begin, stacks.size());
  stacks.begin = static_cast<char*>(mmap(nullptr, count * STACK_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  stacks.end = stacks.begin + count * STACK_BYTES;
  madvise(stacks.begin, stacks.size(), MADV_NOHUGEPAGE);
}

void start_block(unsigned index, char* stack) {
  block->index = index;
  block->epoch = ++epochs;
  block->waiting = block->votes = 0;
  block->ready.clear();
  block->threads.assign(launch->threads, Thread{});
  block->static_shared.assign(static_shared.size(), POISON);
  block->dynamic_shared.resize(launch->shared_bytes / sizeof(long double) + 1);
  memset(dynamic_shared(), POISON, launch->shared_bytes);
  block->shadows.resize((launch->shared_bytes + static_shared.size()) / 4 + 2);
  for (Thread& starting : block->threads) {
    starting.index = &starting - block->threads.data();
    starting.stack = stack + starting.index * STACK_BYTES;
    // What switch_stack pops: six registers and an address, below a null return address.
    void** top = reinterpret_cast<void**>(starting.stack + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(thread_main);
    starting.stack_pointer = top - 8;
    wake(starting);
  }
}

void enter(Block& next) {
  if (block == &next) return;
  if (block) memcpy(block->static_shared.data(), static_shared.begin, static_shared.size());
  block = &next;
  memcpy(static_shared.begin, block->static_shared.data(), static_shared.size());
  blockIdx.x = block->index;
}

void report_deadlock(int count) {
  int threads_in[4] = {};
  for (int i = 0; i < count; i++) {
    for (const Thread& stuck : blocks[i].threads) threads_in[int(stuck.state)]++;
  }
  sprintf(launch->fault, "deadlock: %d threads at a warp collective, %d at a barrier, %d exited",
          threads_in[int(State::at_warp)], threads_in[int(State::at_barrier)],
          threads_in[int(State::exited)]);
}

void run_together(const unsigned* indices, int count) {
  for (int i = 0; i < count; i++) {
    block = &blocks[i];
    start_block(indices[i], stacks.begin + i * launch->threads * STACK_BYTES);
  }
  block = nullptr;
  live_threads = count * launch->threads;
  while (live_threads && !*launch->fault) {
    const int first = random_below(count);
    int skipped = 0;
    while (skipped < count && blocks[(first + skipped) % count].ready.empty()) skipped++;
    if (skipped == count) return report_deadlock(count);
    enter(blocks[(first + skipped) % count]);
    auto& ready = block->ready;
    for (turn = 1 + random_below(LONGEST_TURN); turn-- > 0 && !ready.empty() && !*launch->fault;) {
      std::swap(ready[random_below(ready.size())], ready.back());
      thread = ready.back();
      ready.pop_back();
      threadIdx.x = thread->index;
      switch_stack(&scheduler, thread->stack_pointer);
    }
  }
}

}  // namespace

void access(const void* address, int bytes, Access kind) {
  if (is_private(address, bytes)) return;
  if (random_below(4) == 0) yield();
  const bool writes = kind == Access::write || kind == Access::atomic;
  if (writes) waited = 0;
  check(address, bytes, kind, writes);
}

Bits warp_collective(WarpOperation operation, unsigned mask, Bits value, int source) {
  const int lane = thread->index % LANES;
  Thread* warp = thread - lane;
  if (!(mask >> lane & 1)) fail("the lane is not in its own mask %08x", mask);
  if (thread->index - lane + 31 - __builtin_clz(mask) >= int(launch->threads)) {
    fail("the mask %08x names lanes beyond the block", mask);
  }
  thread->state = State::at_warp;
  thread->operation = operation;
  thread->mask = mask;
  thread->value = value;
  thread->source = source;
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    const Thread& other = warp[__builtin_ctz(rest)];
    if (other.state != State::at_warp || other.mask != mask || other.operation != operation) {
      suspend();
      return thread->result;
    }
  }
  const Bits own = warp_result(warp, *thread);
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    Thread& member = warp[__builtin_ctz(rest)];
    if (operation == WarpOperation::sync) {  // The only collective that orders memory.
      for (int other = 0; other < LANES; other++) member.syncs_with[other] += mask >> other & 1;
    } else {
      member.result = operation == WarpOperation::ballot ? own : warp_result(warp, member);
    }
    wake(member);
  }
  suspend();
  return thread->result;
}

int block_barrier(int line, bool vote) {
  if (block->waiting && block->barrier_line != line) {
    fail("divergent barrier at line %d, while others wait at line %d", line, block->barrier_line);
  }
  block->barrier_line = line;
  block->votes += vote;
  thread->state = State::at_barrier;
  if (++block->waiting == int(launch->threads)) {
    for (Thread& member : block->threads) {
      member.result = block->votes;
      wake(member);
    }
    block->epoch = ++epochs;
    block->waiting = block->votes = 0;
  }
  suspend();
  return thread->result;
}

void* dynamic_shared() { return block->dynamic_shared.data(); }

long long clock() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

extern "C" void run_grid(Launch* next) {
  launch = next;
  launch->shared_anchor();
  dl_iterate_phdr(find_kernel_library, nullptr);
  random_state = launch->seed * 0x9E3779B97F4A7C15 | 1;
  waited = 0;
  array_uses.assign(launch->array_count, ArrayUse{});
  gridDim = {unsigned(launch->blocks), 1, 1};
  blockDim = {unsigned(launch->threads), 1, 1};

  std::vector<unsigned> order(launch->blocks);
  for (unsigned i = 0; i < order.size(); i++) {
    order[i] = i;
    std::swap(order[i], order[random_below(i + 1)]);
  }
  const size_t wave = launch->cooperative ? order.size() : BLOCKS_AT_ONCE;
  reserve_stacks(wave * launch->threads);
  blocks.resize(std::max(blocks.size(), wave));
  for (size_t first = 0; first < order.size() && !*launch->fault; first += wave) {
    run_together(&order[first], std::min(wave, order.size() - first));
  }
}

// The hooks that the sanitizers' instrumentation calls.

#define ACCESS_HOOKS(bytes)                                                         \
  void __tsan_read##bytes(void* at) { access(at, bytes, Access::read); }            \
  void __tsan_write##bytes(void* at) { access(at, bytes, Access::write); }          \
  void __tsan_volatile_read##bytes(void* at) { volatile_access(at, bytes, false); } \
  void __tsan_volatile_write##bytes(void* at) { volatile_access(at, bytes, true); }

struct Location {
  const char* file;
  unsigned line;
};

#define FAULT_HOOK(name, what) \
  void __ubsan_handle_##name(Location* at) { fail("%s at %s:%u", what, at->file, at->line); }

extern "C" {
ACCESS_HOOKS(1)
ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8)
    ACCESS_HOOKS(16) void __tsan_read_range(char* at, size_t bytes) {
  range_access(at, bytes, Access::read);
}
void __tsan_write_range(char* at, size_t bytes) { range_access(at, bytes, Access::write); }
void __tsan_init() {}
FAULT_HOOK(out_of_bounds, "out-of-bounds index")
FAULT_HOOK(add_overflow, "signed overflow")
FAULT_HOOK(sub_overflow, "signed overflow")
FAULT_HOOK(mul_overflow, "signed overflow")
FAULT_HOOK(negate_overflow, "signed overflow")
FAULT_HOOK(divrem_overflow, "division by zero or overflow")
FAULT_HOOK(shift_out_of_bounds, "shift by more than the width")
}

}  // namespace emulator
