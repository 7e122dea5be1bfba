/* Seeded threads allocate, resize, swap and free buffers, and check every one's contents.
 *   stress SEED STEPS FORKS */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(claim) \
    ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #claim), abort()))

enum { THREADS = 4, SLOTS = 16 };

static struct slot {
    pthread_mutex_t lock;
    unsigned char *bytes;
    size_t size, stride;
    unsigned char mark;
} slots[SLOTS];

static int steps;

static size_t random_size(unsigned *seed) {
    size_t size = 1 + rand_r(seed) % ((size_t)256 << 10 << rand_r(seed) % 7);
    return rand_r(seed) % 4 ? size : (size | 0xffff) + rand_r(seed) % 3; /* about a unit's edge */
}

static void check_contents(const struct slot *slot, size_t size, unsigned char mark) {
    for (size_t i = 0; i < size; i += slot->stride) CHECK(slot->bytes[i] == mark);
    if (size && size == slot->size) CHECK(slot->bytes[size - 1] == mark);
}

static void replace(struct slot *slot, unsigned *seed) {
    size_t size = random_size(seed), alignment = (size_t)8 << rand_r(seed) % 20;
    int way = rand_r(seed) % 10;
    check_contents(slot, slot->size, slot->mark);
    if (way < 4) {
        slot->bytes = way ? realloc(slot->bytes, size) : reallocarray(slot->bytes, size, 1);
        CHECK(slot->bytes);
        check_contents(slot, size < slot->size ? size : slot->size, slot->mark);
        alignment = 8;
    } else {
        errno = EDOM;
        free(slot->bytes);
        CHECK(errno == EDOM);
        switch (way) {
        case 4: slot->bytes = malloc(size), alignment = 8; break;
        case 5: slot->bytes = calloc(1, size), alignment = 8; break;
        case 6: slot->bytes = memalign(alignment, size); break;
        case 7: slot->bytes = aligned_alloc(alignment, (size + alignment - 1) & -alignment); break;
        case 8: slot->bytes = size % 2 ? valloc(size) : pvalloc(size), alignment = 4096; break;
        default: CHECK(posix_memalign((void **)&slot->bytes, alignment, size) == 0);
        }
    }
    CHECK(slot->bytes && (uintptr_t)slot->bytes % alignment == 0);
    size_t usable = malloc_usable_size(slot->bytes);
    CHECK(usable >= size && usable < size + alignment + (128 << 10));
    slot->size = size;
    slot->stride = 4096;
    if (way == 5) check_contents(slot, size, 0);

    slot->stride = rand_r(seed) % 3 ? 4096 : 64 << 10;
    slot->mark = 1 + rand_r(seed) % 255;
    for (size_t i = 0; i < size; i += slot->stride) slot->bytes[i] = slot->mark;
    slot->bytes[size - 1] = slot->bytes[usable - 1] = slot->mark;
}

static void *work(void *first_seed) {
    unsigned seed = (uintptr_t)first_seed;
    for (int step = 0; step < steps; step++) {
        struct slot *slot = &slots[rand_r(&seed) % SLOTS];
        pthread_mutex_lock(&slot->lock);
        replace(slot, &seed);
        pthread_mutex_unlock(&slot->lock);
    }
    return NULL;
}

/* The other threads carry on with the other slots, in and out of the allocator. */
static void fork_and_check(struct slot *slot, unsigned seed) {
    pthread_mutex_lock(&slot->lock);
    pid_t child = fork();
    CHECK(child >= 0);
    for (int step = 0; step < 4; step++) replace(slot, &seed);
    if (child == 0) _exit(0);
    pthread_mutex_unlock(&slot->lock);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    uintptr_t seed = atoi(argv[1]) * 100;
    steps = atoi(argv[2]);
    pthread_t threads[THREADS];
    free(malloc(1)); /* as pthread_create does, except under a sanitizer */
    for (int i = 0; i < SLOTS; i++) pthread_mutex_init(&slots[i].lock, NULL);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (void *)(seed + i)));
    for (int i = 0; i < atoi(argv[3]); i++) fork_and_check(&slots[i % SLOTS], seed + THREADS + i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < SLOTS; i++) {
        check_contents(&slots[i], slots[i].size, slots[i].mark);
        free(slots[i].bytes);
    }
    puts("intact");
}
