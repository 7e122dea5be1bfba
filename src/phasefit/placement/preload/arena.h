/* The preload library: large allocations in hugepages, small ones left to libc.
 *
 * Large buffers lie side by side in an arena, a stretch of address space far from all else that is
 * mapped only where needed. The arena is a row of chunks, each the size of a hugepage, and a chunk
 * is 32 units. A buffer is a run of units, so it has no header and wastes less than one unit.
 *
 * A hugepage makes a densely used chunk fast, and a sparsely used one 512 times too large. So most
 * chunks start in small pages, and a background thread promotes those that fill up.
 *
 * Each file calls only those below it:
 *
 *   process.c   start-up, fork and the report
 *   malloc.c    malloc and its relatives, which choose between our heap and libc's
 *   heap.c      which units a buffer gets, and the cache of freed chunks
 *   watcher.c   the thread that promotes chunks once they are densely used
 *   pages.c     what backs a chunk
 *   arena.c     the table of chunks, its lock, and the settings
 *
 * MPI libraries hook munmap and madvise to learn when a registration has gone stale. So memory is
 * always given back through libc, and never under the lock, because those hooks allocate. Calls
 * that give nothing back go straight to the kernel.
 */
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The system's headers may be older than its kernel. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define PAGE ((size_t)4 << 10)
#define UNIT ((size_t)64 << 10)
#define CHUNK ((size_t)2 << 20)
#define UNITS_PER_CHUNK (CHUNK / UNIT)
#define ALL_UNITS UINT32_MAX
#ifndef ARENA
#define ARENA ((size_t)1 << 40)
#endif
#define ARENA_ALIGNMENT ((size_t)1 << 30)

enum backing {
    UNMAPPED,
    SMALL,   /* small pages, until most of them have been written */
    ADVISED, /* the kernel may use a hugepage, but has not been seen to */
    DENSE,   /* mostly written, and waiting to be promoted */
    HUGE,    /* a transparent hugepage */
    POOLED,  /* a page of the hugetlb pool */
};

struct chunk {
    /* Each mask has a bit for each unit. */
    uint32_t used;   /* it belongs to a buffer */
    uint32_t starts; /* it is the first of its buffer */
    uint32_t dirty;  /* an earlier buffer may have left data in it */
    uint8_t backing;
    uint8_t refusals; /* promotions that the kernel has refused */
};

struct settings {
    size_t threshold;     /* the smallest request that is ours */
    size_t cache_chunks;  /* how many unused chunks stay mapped */
    size_t eager_chunks;  /* the arena's first chunks get hugepages at first touch */
    size_t pooled_chunks; /* the arena's first chunks try the hugetlb pool */
    bool transparent;     /* whether transparent hugepages may be used */
    bool watching;        /* whether the kernel lets the watcher promote chunks */
};

/* The running totals that the report at exit prints. */
struct stats {
    _Atomic size_t buffers, bytes, reused_buffers, advised_chunks, huge_chunks, pooled_chunks;
};

extern struct settings settings;
extern struct stats stats;
extern char *arena;

/* The lock guards the table of chunks. No chunk from `chunk_count` on has ever been used. */
extern struct chunk chunks[];
extern size_t chunk_count;
void lock(void);
void unlock(void);

/* Holds the lock across a fork. Meanwhile the same thread may lock and unlock freely. */
void lock_for_fork(void);
void unlock_after_fork(void);

static inline char *address_of(size_t index) { return arena + index * CHUNK; }

static inline bool is_watched(size_t index) {
    return chunks[index].backing >= SMALL && chunks[index].backing < HUGE;
}

static inline bool advise(void *start, size_t length, int advice) {
    return syscall(SYS_madvise, start, length, advice) == 0;
}

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }

/* How many further chunks of a buffer get hugepages at first touch, once `behind` have them. */
static inline size_t chunks_ahead(size_t behind) { return smaller(2 * behind, 16); }
