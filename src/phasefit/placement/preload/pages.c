/* What backs a chunk: small pages, a transparent hugepage or a page of the hugetlb pool.
 *
 * Touching a hugetlb page that the kernel cannot supply is a SIGBUS. So no such page is ever left
 * to be supplied later: each is faulted in before use, and none is shared with a forked child. */
#include "pages.h"

#include <string.h>

#define POOL_FLAGS (MAP_HUGETLB | 21 << MAP_HUGE_SHIFT | MAP_POPULATE)

/* During a fork, the pooled chunks' contents in ordinary memory, one after another. */
static char *copies;
static size_t copies_length;

static char *map(char *wanted, size_t length, int flags) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | (wanted ? MAP_FIXED_NOREPLACE : 0);
    char *got = (char *)syscall(SYS_mmap, wanted, length, PROT_READ | PROT_WRITE, flags, -1, 0L);
    if (got == MAP_FAILED) return NULL;
    if (!wanted || got == wanted) return got;
    syscall(SYS_munmap, got, length); /* Old kernels take the address as a hint. */
    return NULL;
}

static bool remap(char *from, char *to) {
    return syscall(SYS_mremap, from, CHUNK, CHUNK, MREMAP_MAYMOVE | MREMAP_FIXED, to) != -1;
}

static bool map_pooled(size_t index) {
    if (index >= settings.pooled_chunks || !map(address_of(index), CHUNK, POOL_FLAGS)) return false;
    /* Past a cgroup's limit the mapping succeeds, and only the page is missing. */
    unsigned char present = 0;
    if (mincore(address_of(index), PAGE, &present) != 0 || !(present & 1)) {
        syscall(SYS_munmap, address_of(index), CHUNK);
        return false;
    }
    chunks[index].backing = POOLED;
    stats.pooled_chunks++;
    return true;
}

/* Maps a run of chunks. With `expect_dense`, all of them get hugepages at first touch. */
bool pages_map(size_t first, size_t end, bool expect_dense) {
    while (first < end && map_pooled(first)) first++;
    if (first == end) return true;
    if (!map(address_of(first), (end - first) * CHUNK, 0)) return false;
    /* Where the site's setting is "always", a first touch would take a whole hugepage. */
    advise(address_of(first), (end - first) * CHUNK, MADV_NOHUGEPAGE);
    for (size_t index = first; index < end; index++) chunks[index].backing = SMALL;
    if (!expect_dense) end = smaller(end, settings.eager_chunks);
    for (size_t index = first; index < end; index++) pages_advise(index);
    return true;
}

/* Lets the kernel give a chunk a hugepage at its first touch. */
void pages_advise(size_t index) {
    if (chunks[index].backing != SMALL || !settings.transparent) return;
    if (!advise(address_of(index), CHUNK, MADV_HUGEPAGE)) return;
    chunks[index].backing = ADVISED;
    stats.advised_chunks++;
}

/* Returns chunks to small pages, from their next first touch on. */
void pages_demote(size_t first, size_t end) {
    if (!advise(address_of(first), (end - first) * CHUNK, MADV_NOHUGEPAGE)) return;
    for (size_t index = first; index < end; index++) chunks[index].backing = SMALL;
}

/* Remaps one chunk's pages to another, both the caller's. Returns false where the caller must copy
 * instead: a target that was used before may be registered with an adapter, and keeps its pages. */
bool pages_move(size_t from, size_t to) {
    lock();
    bool moved =
        !chunks[to].dirty && chunks[to].backing != POOLED && chunks[from].backing != POOLED;
    if (moved && !(moved = remap(address_of(from), address_of(to))))
        map(address_of(to), CHUNK, 0); /* A refusal can come after the target has been unmapped. */
    if (moved) {
        chunks[to].backing = chunks[from].backing;
        chunks[from] = (struct chunk){.used = ALL_UNITS, .starts = chunks[from].starts};
    }
    unlock();
    if (moved) munmap(address_of(from), CHUNK); /* Already gone, but the hooks must hear of it. */
    return moved;
}

void pages_before_fork(void) {
    copies_length = 0;
    for (size_t index = 0; index < chunk_count; index++)
        copies_length += chunks[index].backing == POOLED ? CHUNK : 0;
    char *copy = copies = copies_length ? map(NULL, copies_length, 0) : NULL;
    for (size_t index = 0; copies && index < chunk_count; index++) {
        if (chunks[index].backing != POOLED) continue;
        if (chunks[index].used) memcpy(copy, address_of(index), CHUNK);
        advise(address_of(index), CHUNK, MADV_DONTFORK);
        copy += CHUNK;
    }
}

void pages_after_fork(bool in_child) {
    char *copy = copies;
    for (size_t index = 0; index < chunk_count; index++) {
        /* The next write to a shared hugepage splits it, so it has to be watched again. */
        if (chunks[index].backing == HUGE || chunks[index].backing == DENSE)
            chunks[index].backing = ADVISED;
        if (chunks[index].backing != POOLED || !copies) continue;
        if (in_child) {
            remap(copy, address_of(index));
            chunks[index].backing = SMALL;
        } else {
            advise(address_of(index), CHUNK, MADV_DOFORK);
        }
        copy += CHUNK;
    }
    if (copies && !in_child) syscall(SYS_munmap, copies, copies_length);
}
