/* Patterns of allocation that are too fine for ctypes to time. Prints milliseconds.
 *   placement_patterns sparse|sparse-and-free|dense|growing|interleaved BYTES */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void sparse(size_t size) {
    for (int round = 0; round < 300; round++) {
        volatile char *table = calloc(size, 1);
        for (size_t place = 0; place < size; place += size / 16) table[place]++;
        free((void *)table);
    }
}

static void dense(size_t size) {
    for (int round = 0; round < 8; round++) free(memset(calloc(size, 1), 1, size));
}

static void grow(size_t size, int count) {
    enum { RECORD = 64 };
    char *buffers[3] = {NULL};
    for (size_t used = 0; used < size; used += RECORD)
        for (int i = 0; i < count; i++) {
            buffers[i] = realloc(buffers[i], used + RECORD);
            memset(buffers[i] + used, 1, RECORD);
        }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    size_t size = strtoull(argv[2], NULL, 10);
    /* The sparse buffers follow a dense one. glibc returns its pages in free, and the library in
     * the first calloc, so only "sparse-and-free" times that work on both sides. */
    int is_sparse = !strncmp(argv[1], "sparse", strlen("sparse"));
    void *filled = is_sparse ? memset(malloc(size / 4), 1, size / 4) : NULL;
    if (!strcmp(argv[1], "sparse")) free(filled), filled = NULL;
    double began_ms = now_ms();
    free(filled);
    if (is_sparse) sparse(size);
    if (!strcmp(argv[1], "dense")) dense(size);
    if (!strcmp(argv[1], "growing")) grow(size, 1);
    if (!strcmp(argv[1], "interleaved")) grow(size, 3);
    printf("%f\n", now_ms() - began_ms);
}
