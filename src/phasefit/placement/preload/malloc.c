/* The malloc family. Whatever is small, malformed or refused by the heap goes to the next
 * allocator in line, so that errors are reported just as the program expects. */
#include "heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*malloc_usable_size)(void *);
    void (*free)(void *);
} next;

/* Looks up the next allocator's functions, once. It returns false only when called from inside
 * dlsym, which in old versions of glibc allocates, and copes with a failure. It needs no lock:
 * starting a thread allocates, so the first call comes while there is only one. */
static bool next_is_known(void) {
    static volatile bool looking;
    if (next.free) return true;
    if (looking) return false;
    looking = true;
#define LOOK_UP(name) next.name = dlsym(RTLD_NEXT, #name)
    LOOK_UP(malloc);
    LOOK_UP(calloc);
    LOOK_UP(realloc);
    LOOK_UP(memalign);
    LOOK_UP(aligned_alloc);
    LOOK_UP(posix_memalign);
    LOOK_UP(malloc_usable_size);
    LOOK_UP(free);
    return true;
}

/* A buffer from our heap, or NULL if the request is for the next allocator. */
static void *place(size_t size, size_t alignment, bool zeroed) {
    if (size < settings.threshold || __builtin_popcountl(alignment) != 1) return NULL;
    return heap_allocate(size, alignment, zeroed);
}

/* The size of a buffer of ours, or 0. Small buffers are told apart without the lock. */
static size_t placed_size(const void *buffer) {
    return arena && (uintptr_t)buffer - (uintptr_t)arena < ARENA ? heap_size(buffer) : 0;
}

/* A size that overflows becomes one that every allocator refuses. */
static size_t product(size_t count, size_t size) {
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

EXPORT void *malloc(size_t size) {
    void *buffer = place(size, 1, false);
    return buffer || !next_is_known() ? buffer : next.malloc(size);
}

EXPORT void *calloc(size_t count, size_t size) {
    void *buffer = place(product(count, size), 1, true);
    return buffer || !next_is_known() ? buffer : next.calloc(count, size);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    void *buffer = place(size, alignment, false);
    return buffer || !next_is_known() ? buffer : next.memalign(alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *buffer = place(size, alignment, false);
    return buffer || !next_is_known() ? buffer : next.aligned_alloc(alignment, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    void *buffer = alignment >= sizeof(void *) ? place(size, alignment, false) : NULL;
    if (!buffer && next_is_known()) return next.posix_memalign(result, alignment, size);
    *result = buffer;
    return 0;
}

EXPORT void *valloc(size_t size) { return memalign(getpagesize(), size); }

EXPORT void *pvalloc(size_t size) {
    size_t page = getpagesize();
    return valloc(product(size / page + (size % page != 0), page));
}

EXPORT size_t malloc_usable_size(void *buffer) {
    size_t size = placed_size(buffer);
    return size || !next_is_known() ? size : next.malloc_usable_size(buffer);
}

EXPORT void free(void *buffer) {
    size_t size = placed_size(buffer);
    if (size)
        heap_free(buffer, size);
    else if (next_is_known())
        next.free(buffer);
}

EXPORT void free_sized(void *buffer, size_t size) {
    (void)size;
    free(buffer);
}

EXPORT void free_aligned_sized(void *buffer, size_t alignment, size_t size) {
    (void)alignment;
    free_sized(buffer, size);
}

EXPORT void *realloc(void *old, size_t size) {
    if (!old) return malloc(size);
    size_t old_size = placed_size(old);
    void *buffer;
    if (old_size) {
        if (size <= old_size && size > old_size - UNIT) return old; /* It has the units it needs. */
        if (size >= settings.threshold && (buffer = heap_resize(old, old_size, size)))
            return buffer;
        buffer = size && next_is_known() ? next.malloc(size) : NULL;
        if (size && !buffer) return NULL;
    } else if (!(buffer = place(size, 1, false))) {
        return next_is_known() ? next.realloc(old, size) : NULL;
    }
    if (buffer) memcpy(buffer, old, smaller(size, malloc_usable_size(old)));
    free(old);
    return buffer;
}

EXPORT void *reallocarray(void *old, size_t count, size_t size) {
    return realloc(old, product(count, size));
}
