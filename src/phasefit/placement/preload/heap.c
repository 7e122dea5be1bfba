/* First fit over the arena's units. Taking the lowest address that fits sends a program back to
 * the chunks that it has just freed, which are still mapped, warm and registered. */
#include "heap.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "pages.h"
#include "watcher.h"

/* For each chunk, the buffer that starts in it and runs on past its end: its first unit in the
 * upper half and its end in the lower, or 0. Only that buffer's owner writes it, so a large
 * buffer's size is read without the lock, in constant time. */
static _Atomic uint64_t extents[ARENA / CHUNK];

/* The units from `first` up to, and without, `end`. */
struct span {
    size_t first, end;
};

#define NOTHING ((struct span){0, 0})
#define UNIT_LIMIT (ARENA / UNIT)
#define FOR_CHUNKS(index, span)                                                               \
    for (size_t index = (span).first / UNITS_PER_CHUNK; index * UNITS_PER_CHUNK < (span).end; \
         index++)

static size_t units_for(size_t size) { return size / UNIT + (size % UNIT != 0); }
static char *start_of(struct span span) { return arena + span.first * UNIT; }
static uint32_t bit_of(size_t unit) { return (uint32_t)1 << unit % UNITS_PER_CHUNK; }

static struct span span_of(const void *buffer, size_t size) {
    size_t first = ((const char *)buffer - arena) / UNIT;
    return (struct span){first, first + units_for(size)};
}

/* The part of a span that lies in one chunk. */
static struct span part_in(size_t index, struct span span) {
    size_t first = index * UNITS_PER_CHUNK;
    return (struct span){larger(span.first, first), smaller(span.end, first + UNITS_PER_CHUNK)};
}

static uint32_t mask_in(size_t index, struct span span) {
    struct span part = part_in(index, span);
    if (part.end - part.first == UNITS_PER_CHUNK) return ALL_UNITS;
    return (((uint64_t)1 << (part.end - part.first)) - 1) << part.first % UNITS_PER_CHUNK;
}

static bool crosses(struct span span) {
    return span.end > (span.first / UNITS_PER_CHUNK + 1) * UNITS_PER_CHUNK;
}

/* Updates `extents` for a buffer that changes from one span to another, which may be empty. Call
 * it after the buffer has gained units, and before it gives any up. */
static void record_extent(struct span before, struct span now) {
    if (crosses(now))
        extents[now.first / UNITS_PER_CHUNK] = (uint64_t)now.first << 32 | now.end;
    else if (crosses(before))
        extents[before.first / UNITS_PER_CHUNK] = 0;
}

/* Returns 0 if the span is free, and otherwise the unit at which the search should go on. */
static size_t skip_used(struct span span) {
    FOR_CHUNKS(index, span) {
        if (!chunks[index].used) continue;
        uint32_t taken = chunks[index].used & mask_in(index, span);
        if (!taken) continue;
        if (chunks[index].used == ALL_UNITS) {
            while (index < chunk_count && chunks[index].used == ALL_UNITS) index++;
            return index * UNITS_PER_CHUNK;
        }
        return (index + 1) * UNITS_PER_CHUNK - __builtin_clz(taken);
    }
    return 0;
}

static bool is_cached(size_t index) {
    return !chunks[index].used && chunks[index].backing != UNMAPPED;
}

/* Marks a free span as used, after mapping whatever it lacks. */
static bool occupy(struct span span) {
    size_t end = (span.end - 1) / UNITS_PER_CHUNK + 1;
    chunk_count = larger(chunk_count, end);
    size_t reused_huge = 0;
    FOR_CHUNKS(index, span) {
        if (chunks[index].backing != UNMAPPED) {
            bool is_reused = is_cached(index) && chunks[index].dirty;
            reused_huge += is_reused && chunks[index].backing >= ADVISED;
            continue;
        }
        size_t gap_end = index;
        while (gap_end < end && chunks[gap_end].backing == UNMAPPED) gap_end++;
        /* A buffer a little larger than a dense one just freed will probably be dense too. */
        bool expect_dense = gap_end - index <= chunks_ahead(reused_huge);
        if (!pages_map(index, gap_end, expect_dense)) return false;
        index = gap_end - 1;
    }
    FOR_CHUNKS(index, span) chunks[index].used |= mask_in(index, span);
    return true;
}

/* Unmaps up to `excess` cached chunks, the highest first, and returns how many remain to go. */
static size_t evict(size_t low, size_t high, size_t excess) {
    while (excess && high > low) {
        if (!is_cached(--high)) continue;
        size_t end = high + 1;
        while (end - high < excess && high > low && is_cached(high - 1)) high--;
        excess -= end - high;
        /* They look used meanwhile, so that no other thread maps them. */
        for (size_t index = high; index < end; index++)
            chunks[index] = (struct chunk){.used = ALL_UNITS};
        unlock();
        bool gone = munmap(address_of(high), (end - high) * CHUNK) == 0;
        lock();
        for (size_t index = high; gone && index < end; index++) chunks[index].used = 0;
    }
    return excess;
}

/* Unmaps what exceeds the cache's size. The span just freed is the likeliest to be reused, so it
 * is evicted last. */
static void trim_cache(struct span freed) {
    size_t cached = 0;
    for (size_t index = 0; index < chunk_count; index++) cached += is_cached(index);
    size_t excess = cached - smaller(cached, settings.cache_chunks);
    size_t low = freed.first / UNITS_PER_CHUNK;
    size_t high = (freed.end + UNITS_PER_CHUNK - 1) / UNITS_PER_CHUNK;
    evict(low, high, evict(0, low, evict(high, chunk_count, excess)));
}

/* Unlocks after an attempt to take a span, and wakes the watcher if it has new chunks to watch. */
static void unlock_after_taking(struct span span, bool taken) {
    bool watched = false;
    if (taken)
        FOR_CHUNKS(index, span) {
            if ((watched = is_watched(index))) break;
        }
    else
        trim_cache(NOTHING);
    unlock();
    if (watched) watcher_wake();
}

/* Takes the lowest span for `size` bytes whose first unit is `offset` modulo `step`, and that has
 * `room` free units on either side. `step` is a power of two, and `room` a multiple of it. Returns
 * an empty span on failure. */
static struct span take(size_t size, size_t step, size_t offset, size_t room) {
    size_t count = units_for(size) + 2 * room, skip;
    struct span gap = {offset, offset + count};
    lock();
    while (gap.end <= UNIT_LIMIT && (skip = skip_used(gap))) {
        gap.first = skip + ((offset - skip) & (step - 1));
        gap.end = gap.first + count;
    }
    struct span span = {gap.first + room, gap.end - room};
    bool taken = gap.end <= UNIT_LIMIT && occupy(span);
    if (taken) {
        record_extent(NOTHING, span);
        struct chunk *head = &chunks[span.first / UNITS_PER_CHUNK];
        head->starts |= bit_of(span.first);
        stats.buffers++;
        stats.bytes += size;
        stats.reused_buffers += (head->dirty & bit_of(span.first)) != 0;
    }
    unlock_after_taking(span, taken);
    return taken ? span : NOTHING;
}

static bool extend(struct span tail) {
    lock();
    bool taken = tail.end <= UNIT_LIMIT && !skip_used(tail) && occupy(tail);
    if (taken) stats.bytes += (tail.end - tail.first) * UNIT;
    unlock_after_taking(tail, taken);
    return taken;
}

static void release(struct span span) {
    lock();
    chunks[span.first / UNITS_PER_CHUNK].starts &= ~bit_of(span.first);
    FOR_CHUNKS(index, span) {
        chunks[index].used &= ~mask_in(index, span);
        if (chunks[index].backing != UNMAPPED) chunks[index].dirty |= mask_in(index, span);
    }
    trim_cache(span);
    unlock();
}

/* Whether a chunk's last user wrote to few of its pages, judged by a sample of them. */
static bool was_sparse(size_t index) {
    static const char zeros[PAGE];
    enum { SAMPLES = 8, STRIDE = 61 }; /* An odd stride, since programs' own are powers of two. */
    size_t written = 0;
    for (size_t page = 1; page <= SAMPLES && written < 2; page++)
        written += memcmp(address_of(index) + page * STRIDE * PAGE, zeros, PAGE) != 0;
    return written < 2;
}

/* The ways in which calloc can zero a reused chunk. */
enum clearing {
    WRITE,  /* keeps a hugepage warm and registered, but is wasted on a buffer that stays sparse */
    DROP,   /* leaves it to the kernel to clear the pages that are touched */
    DEMOTE, /* the same, and in small pages from now on */
};

static enum clearing clearing_for(size_t index, struct span span, enum backing backing) {
    if (backing == SMALL) return DROP;
    if (backing == POOLED || !settings.watching || mask_in(index, span) != ALL_UNITS) return WRITE;
    if (was_sparse(index)) return DEMOTE;
    return span.end - span.first > 2 * settings.cache_chunks * UNITS_PER_CHUNK ? DROP : WRITE;
}

static void clear_by(enum clearing way, struct span span) {
    size_t length = (span.end - span.first) * UNIT;
    if (way == DEMOTE) {
        lock();
        pages_demote(span.first / UNITS_PER_CHUNK, span.end / UNITS_PER_CHUNK);
        unlock();
    }
    if (way == WRITE || madvise(start_of(span), length, MADV_DONTNEED) != 0)
        memset(start_of(span), 0, length);
}

/* Clears what earlier buffers left. Neighbouring chunks that are cleared alike share one call. */
static void clear(struct span span) {
    struct span run = NOTHING;
    enum clearing way = WRITE;
    lock();
    FOR_CHUNKS(index, span) {
        struct chunk chunk = chunks[index];
        if (!chunk.dirty || !(chunk.dirty & mask_in(index, span))) continue;
        struct span part = part_in(index, span);
        if (chunk.backing == SMALL && way == DROP && part.first == run.end) {
            run.end = part.end; /* Nothing to sample, so the lock is kept. */
            continue;
        }
        unlock();
        enum clearing own_way = clearing_for(index, span, chunk.backing);
        if (part.first != run.end || own_way != way) {
            clear_by(way, run);
            run.first = part.first;
            way = own_way;
        }
        run.end = part.end;
        lock();
    }
    unlock();
    clear_by(way, run);
}

/* Moves a buffer's contents. Both spans start at the same place in a chunk, so whole chunks can be
 * remapped without a copy. */
static void transfer(struct span from, struct span to) {
    FOR_CHUNKS(index, from) {
        struct span part = part_in(index, from);
        size_t length = (part.end - part.first) * UNIT;
        size_t target = to.first + (part.first - from.first);
        if (length < CHUNK || !pages_move(index, target / UNITS_PER_CHUNK))
            memcpy(arena + target * UNIT, start_of(part), length);
    }
}

/* Moves a buffer that cannot grow in place. One that grows in small steps gets room to double, so
 * that it seldom moves again. The room before it is for its neighbour, which may be growing too. */
static struct span move(struct span old, size_t size) {
    size_t units = old.end - old.first, step = units < UNITS_PER_CHUNK ? 1 : UNITS_PER_CHUNK;
    size_t room = units_for(size) - units <= units / 8 ? units / step * step : 0;
    struct span new = take(size, step, old.first % step, room);
    if (!new.end && room) new = take(size, step, old.first % step, 0);
    if (new.end) {
        record_extent(old, NOTHING);
        transfer(old, new);
        release(old);
    }
    return new;
}

void *heap_allocate(size_t size, size_t alignment, bool zeroed) {
    if (!arena || alignment > ARENA_ALIGNMENT) return NULL;
    int error = errno;
    struct span span = take(size, units_for(alignment), 0, 0);
    if (zeroed) clear(span);
    errno = error;
    return span.end ? start_of(span) : NULL;
}

void *heap_resize(void *buffer, size_t old_size, size_t size) {
    int error = errno;
    struct span old = span_of(buffer, old_size), new = span_of(buffer, size);
    if (new.end < old.end) {
        record_extent(old, new);
        release((struct span){new.end, old.end});
    } else if (new.end == old.end || extend((struct span){old.end, new.end})) {
        record_extent(old, new);
    } else {
        new = move(old, size);
    }
    errno = error;
    return new.end ? start_of(new) : NULL;
}

void heap_free(void *buffer, size_t size) {
    int error = errno;
    record_extent(span_of(buffer, size), NOTHING);
    release(span_of(buffer, size));
    errno = error;
}

size_t heap_size(const void *buffer) {
    size_t first = span_of(buffer, 0).first, index = first / UNITS_PER_CHUNK;
    if ((uintptr_t)buffer % UNIT) return 0;
    uint64_t extent = atomic_load_explicit(&extents[index], memory_order_relaxed);
    if (extent && extent >> 32 == first) return ((uint32_t)extent - first) * UNIT;
    lock();
    struct chunk chunk = chunks[index];
    unlock();
    if (!(chunk.starts & bit_of(first))) return 0;
    /* It runs on until a unit is free or starts another buffer, or until the chunk ends. */
    uint64_t stops = ~(uint64_t)chunk.used | chunk.starts;
    return (__builtin_ctzll(stops >> (first % UNITS_PER_CHUNK + 1)) + 1) * UNIT;
}
