// What a kernel built for the CPU asks of the emulator's runtime.
#pragma once

struct uint3 { unsigned x, y, z; };

namespace emulator {

using Bits = unsigned long long;

enum class Access { read, write, atomic, read_only_cache };
enum class WarpOperation { sync, shuffle, ballot, match };

// Checks one memory access, and may run other threads first.
void access(const void* address, int bytes, Access kind);
// Waits for all the lanes in `mask`. `source` is the lane that a shuffle reads.
Bits warp_collective(WarpOperation operation, unsigned mask, Bits value, int source = 0);
// Waits for the whole block, and returns how many of its threads voted.
int block_barrier(int line, bool vote);
void* dynamic_shared();
long long clock();

}  // namespace emulator
