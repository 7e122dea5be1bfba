/* First fit over the arena's units. Taking the lowest address that fits sends a program back to
 * the chunks that it has just freed, which are still mapped, warm and registered. */
#include "preload.h"

#include <errno.h>
#include <string.h>

char *arena;
struct chunk chunks[ARENA / CHUNK];
size_t chunk_count;

/* The units from `first` up to, and without, `end`. */
struct span {
    size_t first, end;
};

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
    return (((uint64_t)1 << (part.end - part.first)) - 1) << part.first % UNITS_PER_CHUNK;
}

/* 0 if the span is free, else a unit before which no span of its length is. */
static size_t past_obstacle(struct span span) {
    FOR_CHUNKS(index, span) {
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
        size_t gap_end = index;
        while (gap_end < end && chunks[gap_end].backing == UNMAPPED) gap_end++;
        /* A buffer a little larger than a dense one just freed is probably its successor. */
        bool trusted = gap_end - index <= lead_after(reused_huge);
        if (gap_end > index && !pages_map(index, gap_end, trusted)) return false;
        reused_huge += chunks[index].backing >= ADVISED && is_cached(index) && chunks[index].dirty;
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

/* Bounds the cache. What was just freed is likeliest to be wanted: it goes last. */
static void trim_cache(struct span freed) {
    size_t cached = 0;
    for (size_t index = 0; index < chunk_count; index++) cached += is_cached(index);
    size_t excess = cached - smaller(cached, settings.cache_chunks);
    size_t low = freed.first / UNITS_PER_CHUNK;
    size_t high = (freed.end + UNITS_PER_CHUNK - 1) / UNITS_PER_CHUNK;
    evict(low, high, evict(0, low, evict(high, chunk_count, excess)));
}

/* Ends the locked part of taking a span, or of failing to. */
static void unlock_after_taking(struct span span, bool taken) {
    bool watched = false;
    if (taken)
        FOR_CHUNKS(index, span) watched |= is_watched(index);
    else
        trim_cache((struct span){0, 0});
    unlock();
    if (watched) watcher_wake();
}

/* A new buffer whose first unit is `phase` modulo `step`, a power of two. Empty on failure. */
static struct span take(size_t size, size_t step, size_t phase) {
    size_t count = units_for(size), skip;
    struct span span = {phase, phase + count};
    lock();
    while (span.end <= UNIT_LIMIT && (skip = past_obstacle(span))) {
        span.first = skip + ((phase - skip) & (step - 1));
        span.end = span.first + count;
    }
    bool taken = span.end <= UNIT_LIMIT && occupy(span);
    if (taken) {
        struct chunk *head = &chunks[span.first / UNITS_PER_CHUNK];
        head->starts |= bit_of(span.first);
        tally.buffers++;
        tally.bytes += size;
        tally.reused_buffers += (head->dirty & bit_of(span.first)) != 0;
    }
    unlock_after_taking(span, taken);
    return taken ? span : (struct span){0, 0};
}

static bool extend(struct span tail) {
    lock();
    bool taken = tail.end <= UNIT_LIMIT && !past_obstacle(tail) && occupy(tail);
    if (taken) tally.bytes += (tail.end - tail.first) * UNIT;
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

/* Clears what earlier buffers left. Small pages are dropped, since writing would fill the gaps. */
static void clear(struct span span) {
    FOR_CHUNKS(index, span) {
        lock();
        struct chunk chunk = chunks[index];
        unlock();
        if (!(chunk.dirty & mask_in(index, span))) continue;
        struct span part = part_in(index, span);
        size_t length = (part.end - part.first) * UNIT;
        if (chunk.backing != SMALL || madvise(start_of(part), length, MADV_DONTNEED) != 0)
            memset(start_of(part), 0, length);
    }
}

/* Both spans start at the same place in a chunk, so whole chunks can move without a copy. */
static void transfer(struct span from, struct span to) {
    FOR_CHUNKS(index, from) {
        struct span part = part_in(index, from);
        size_t length = (part.end - part.first) * UNIT;
        size_t target = to.first + (part.first - from.first);
        if (length < CHUNK || !pages_move(index, target / UNITS_PER_CHUNK))
            memcpy(arena + target * UNIT, start_of(part), length);
    }
}

void *heap_allocate(size_t size, size_t alignment, bool zeroed) {
    if (!arena || alignment > ARENA_ALIGNMENT) return NULL;
    int error = errno;
    struct span span = take(size, units_for(alignment), 0);
    if (zeroed) clear(span);
    errno = error;
    return span.end ? start_of(span) : NULL;
}

void *heap_resize(void *buffer, size_t old_size, size_t size) {
    int error = errno;
    struct span old = span_of(buffer, old_size), new = span_of(buffer, size);
    if (new.end < old.end) {
        release((struct span){new.end, old.end});
    } else if (new.end > old.end && !extend((struct span){old.end, new.end})) {
        size_t step = old_size < CHUNK ? 1 : UNITS_PER_CHUNK;
        new = take(size, step, old.first % step);
        if (new.end) {
            transfer(old, new);
            release(old);
        }
    }
    errno = error;
    return new.end ? start_of(new) : NULL;
}

void heap_free(void *buffer, size_t size) {
    int error = errno;
    release(span_of(buffer, size));
    errno = error;
}

size_t heap_size(const void *buffer) {
    size_t first = span_of(buffer, 0).first, end = first;
    if ((uintptr_t)buffer % UNIT) return 0;
    lock();
    if (chunks[first / UNITS_PER_CHUNK].starts & bit_of(first)) {
        /* A buffer runs on until a unit is free or starts another, or its chunk is evicted. */
        for (end++; end < UNIT_LIMIT;) {
            struct chunk chunk = chunks[end / UNITS_PER_CHUNK];
            uint32_t stops = (~chunk.used | chunk.starts) >> end % UNITS_PER_CHUNK;
            if (chunk.backing == UNMAPPED) break;
            end += stops ? (size_t)__builtin_ctz(stops) : UNITS_PER_CHUNK - end % UNITS_PER_CHUNK;
            if (stops) break;
        }
    }
    unlock();
    return (end - first) * UNIT;
}
