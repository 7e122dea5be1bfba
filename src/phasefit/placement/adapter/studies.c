/* Runs the cases of the placement studies on an adapter, and checks every byte that arrives.
 *
 *   verbs-studies ADAPTER PORT GID_INDEX REPEATS < cases
 *
 * A case is a line: STUDY VARIANT PIECES PIECE_BYTES OFFSET_BYTES. The answer is a line of JSON,
 * after a first one that describes the adapter. A case beyond the adapter's limits has no times. */
#include "link.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#define HUGEPAGE ((size_t)2 << 20)
#define GAP ((size_t)64) /* between pieces */
#define BATCH_S 0.001

struct test {
    char study[32], variant[32];
    unsigned pieces;
    size_t piece_bytes, offset_bytes;
};

/* One end's memory: the pieces, then room to pack them. */
struct end {
    char *mapping, *bytes;
    size_t length;
    struct ibv_mr *registration;
    struct ibv_sge pieces[MOST_PIECES], packed;
};

static struct link loop;
static unsigned registrations;

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static bool is(const char *text, const char *word) { return strcmp(text, word) == 0; }
static char *memory_of(struct ibv_sge piece) { return (char *)(uintptr_t)piece.addr; }

static double huge_bytes(void) {
    size_t kib = 0;
    char line[256];
    FILE *totals = fopen("/proc/self/smaps_rollup", "r");
    while (totals && fgets(line, sizeof line, totals)) sscanf(line, "AnonHugePages: %zu", &kib);
    if (totals) fclose(totals);
    return kib * 1024.0;
}

static size_t whole_hugepages(size_t length) { return (length + HUGEPAGE - 1) & -HUGEPAGE; }

static void allocate(struct end *end, const struct test *test) {
    size_t stride = test->piece_bytes + (test->pieces > 1 ? GAP : 0);
    size_t total = test->pieces * test->piece_bytes;
    end->length =
        test->offset_bytes + test->pieces * stride + (is(test->variant, "packed") ? total : 0);
    size_t room = whole_hugepages(end->length);
    end->mapping =
        mmap(NULL, room + HUGEPAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (end->mapping == MAP_FAILED) err(1, "cannot allocate %zu bytes", room);
    end->bytes = (char *)whole_hugepages((uintptr_t)end->mapping);
    madvise(end->bytes, room, is(test->variant, "small") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    memset(end->bytes, 0, end->length);

    uintptr_t next = (uintptr_t)end->bytes + test->offset_bytes;
    for (unsigned i = 0; i < test->pieces; i++, next += stride)
        end->pieces[i] = (struct ibv_sge){.addr = next, .length = test->piece_bytes};
    end->packed = (struct ibv_sge){.addr = next, .length = total};
}

static double register_s(struct end *end) {
    if (end->registration) ibv_dereg_mr(end->registration);
    double start = now_s();
    end->registration = ibv_reg_mr(loop.domain, end->bytes, end->length, IBV_ACCESS_LOCAL_WRITE);
    double elapsed = now_s() - start;
    if (!end->registration) err(1, "cannot register %zu bytes; see ulimit -l", end->length);
    registrations++;
    end->packed.lkey = end->registration->lkey;
    for (int i = 0; i < MOST_PIECES; i++) end->pieces[i].lkey = end->registration->lkey;
    return elapsed;
}

static void discard(struct end *end) {
    ibv_dereg_mr(end->registration);
    munmap(end->mapping, whole_hugepages(end->length) + HUGEPAGE);
}

static size_t deliver(const struct test *test, struct end *from, struct end *to) {
    size_t size = test->piece_bytes;
    if (!is(test->variant, "packed"))
        return link_transfer(&loop, from->pieces, to->pieces, test->pieces,
                             !is(test->variant, "separate"));
    for (unsigned i = 0; i < test->pieces; i++)
        memcpy(memory_of(from->packed) + i * size, memory_of(from->pieces[i]), size);
    size_t arrived = link_transfer(&loop, &from->packed, &to->packed, 1, true);
    for (unsigned i = 0; i < test->pieces; i++)
        memcpy(memory_of(to->pieces[i]), memory_of(to->packed) + i * size, size);
    return arrived;
}

/* Sends a pattern, and returns the bytes that arrived. The gaps must stay as they were. */
static size_t deliver_and_check(const struct test *test, struct end *from, struct end *to) {
    for (unsigned i = 0; i < test->pieces; i++)
        for (size_t j = 0; j < test->piece_bytes; j++)
            memory_of(from->pieces[i])[j] = 1 + (7 * i + j) % 251;
    size_t arrived = deliver(test, from, to);
    if (memcmp(from->bytes, to->bytes, from->length) != 0)
        errx(1, "wrong bytes arrived in the %s study (%s)", test->study, test->variant);
    return arrived;
}

static double deliver_s(const struct test *test, struct end *from, struct end *to) {
    double start = now_s(), elapsed;
    int rounds = 0;
    do deliver(test, from, to), rounds++;
    while ((elapsed = now_s() - start) < BATCH_S);
    return elapsed / rounds;
}

static void run(const struct test *test, int repeats) {
    struct end from = {0}, to = {0};
    double huge_before = huge_bytes();
    allocate(&from, test);
    allocate(&to, test);
    double huge_fraction = (huge_bytes() - huge_before) / (2 * whole_hugepages(from.length));

    registrations = 0;
    register_s(&from);
    register_s(&to);
    printf("{\"times_s\": [");
    for (int repeat = 0; repeat < repeats; repeat++) {
        double time_s =
            is(test->study, "registration") ? register_s(&from) : deliver_s(test, &from, &to);
        printf("%s%.6e", repeat ? ", " : "", time_s);
    }
    size_t arrived = deliver_and_check(test, &from, &to);
    printf("], \"huge_fraction\": %.3f, \"received_bytes\": %zu, \"registrations\": %u}\n",
           huge_fraction, arrived, registrations);
    discard(&from);
    discard(&to);
}

int main(int argc, char **argv) {
    if (argc != 5) errx(2, "usage: ADAPTER PORT GID_INDEX REPEATS < cases");
    loop = link_open(argv[1], atoi(argv[2]), atoi(argv[3]));
    printf("{\"adapter\": \"%s\", \"max_pieces\": %u, \"max_inline_bytes\": %u}\n",
           ibv_get_device_name(loop.context->device), loop.max_pieces, loop.max_inline_bytes);

    struct test test;
    while (scanf("%31s %31s %u %zu %zu", test.study, test.variant, &test.pieces, &test.piece_bytes,
                 &test.offset_bytes) == 5) {
        unsigned most_pieces = is(test.variant, "scatter-gather") ? loop.max_pieces : MOST_PIECES;
        /* Both ends are pinned, and the queues take a little. */
        struct rlimit locked;
        getrlimit(RLIMIT_MEMLOCK, &locked);
        if (test.pieces > most_pieces || 4 * test.pieces * test.piece_bytes > locked.rlim_cur)
            puts("{\"times_s\": []}");
        else
            run(&test, atoi(argv[4]));
    }
    return 0;
}
