/* The thread that gives a chunk its hugepage once the program has written to most of it.
 *
 * In each round it reads from /proc/self/pagemap how many pages of a chunk are written, and calls
 * MADV_COLLAPSE on the chunks that are three quarters full. Rounds follow each other quickly while
 * they find something, and ever more slowly while they do not. A new buffer wakes the thread.
 *
 * Only pages that belong to this process alone count. That leaves out the zero page, which a read
 * maps, and pages still shared after a fork: promoting either would add to the memory in use. */
#include "watcher.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "pages.h"

#define PAGEMAP "/proc/self/pagemap"
#define PAGEMAP_EXCLUSIVE ((uint64_t)1 << 56)
#define CLOSE_IN_OWN_TABLE 2 /* CLOSE_RANGE_UNSHARE */

enum {
    LOOK_BEHIND = 128,         /* the most dense chunks that count towards advising ahead */
    SWEEP_EVERY = 16,          /* quick rounds look at every chunk only this often */
    QUICK_PAUSE_US = 5000,     /* a round is quick if the pause before it is no longer than this */
    LONGEST_BACKOFF = 10,      /* a refused chunk is retried at least every 2^10 rounds */
    SLEEP_PER_WORK = 50,       /* once nothing happens, rounds take at most 1/50 of a core */
    PROMOTING_US = 2000,       /* the CPU time that one round may spend on promotions */
    SHORTEST_PAUSE_US = 250,   /* between rounds while a buffer is being filled */
    LONGEST_PAUSE_US = 200000, /* between rounds while nothing happens */
};

static pthread_t thread;
static pthread_key_t main_thread_key;
static pthread_mutex_t starting;
static sem_t wakeup;
static bool running;
static atomic_bool wakeup_pending, stopping;

static bool is_dense(int pagemap, size_t index, uint32_t used) {
    uint64_t entries[CHUNK / PAGE];
    size_t offset = (uintptr_t)address_of(index) / PAGE * sizeof *entries;
    if (syscall(SYS_pread64, pagemap, entries, sizeof entries, offset) != sizeof entries)
        return false;
    size_t written = 0, units = used ? (size_t)__builtin_popcount(used) : UNITS_PER_CHUNK;
    for (size_t page = 0; page < CHUNK / PAGE; page++)
        written += (entries[page] & PAGEMAP_EXCLUSIVE) != 0;
    return 4 * written >= 3 * units * (UNIT / PAGE);
}

/* Lets the chunks after `index` in its buffer get hugepages at first touch, which costs far less
 * than a promotion. A buffer that is dense so far will probably go on so. The stretch advised is
 * in proportion to the dense stretch behind it, which bounds the memory that a wrong guess wastes.
 */
static void advise_ahead(size_t index) {
    size_t behind = 1;
    while (behind < LOOK_BEHIND && behind <= index && chunks[index - behind].backing >= ADVISED &&
           !chunks[index - behind + 1].starts)
        behind++;
    size_t end = smaller(chunk_count, index + 1 + larger(chunks_ahead(behind), behind / 2));
    while (++index < end && chunks[index].used && !chunks[index].starts) pages_advise(index);
}

static size_t microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static size_t work_us(void) { return microseconds(CLOCK_THREAD_CPUTIME_ID); }

/* Whether this is the next chunk to fill up, if its buffer is being filled in order. */
static bool is_frontier(size_t index) {
    return index == 0 || chunks[index].starts || chunks[index - 1].backing >= ADVISED;
}

/* Marks the chunks that have become dense. Like `promote`, it drops the lock around slow calls,
 * which are harmless on any memory. */
static void mark_dense_chunks(int pagemap, size_t round, bool sweep) {
    bool follows_dense = false; /* The chunks just before were written in small pages. */
    for (size_t index = 0; index < chunk_count && !stopping; index++) {
        struct chunk seen = chunks[index];
        bool dense = false;
        if ((seen.backing == SMALL || seen.backing == ADVISED) && (sweep || is_frontier(index)) &&
            round % (1 << seen.refusals) == 0) {
            unlock();
            dense = is_dense(pagemap, index, seen.used);
            lock();
        }
        if (dense && chunks[index].backing == seen.backing) chunks[index].backing = DENSE;
        if (follows_dense && !dense) advise_ahead(index - 1);
        follows_dense = dense && (follows_dense || seen.backing == SMALL);
    }
}

static bool promote(size_t index) {
    struct chunk *chunk = &chunks[index];
    /* Set before unlocking, so that a fork or an eviction in the meantime overrides it. */
    chunk->backing = HUGE;
    advise(address_of(index), CHUNK, MADV_HUGEPAGE);
    unlock();
    bool promoted = advise(address_of(index), CHUNK, MADV_COLLAPSE);
    lock();
    stats.huge_chunks += promoted;
    if (chunk->backing == HUGE) {
        /* The kernel refuses pinned pages, and when it has no hugepage to give. */
        chunk->refusals = promoted ? 0 : smaller(chunk->refusals + 1, LONGEST_BACKOFF);
        chunk->backing = promoted ? HUGE : ADVISED;
    }
    return promoted;
}

/* Returns whether it promoted a chunk. Promoting is slow, and must not delay the next round's
 * advice to a buffer that is being filled, so it has a time limit. */
static bool run_round(int pagemap, size_t round, bool sweep) {
    bool promoted = false;
    size_t began_us = work_us();
    lock();
    mark_dense_chunks(pagemap, round, sweep);
    size_t limit_us = work_us() + larger(work_us() - began_us, PROMOTING_US);
    for (size_t index = 0; index < chunk_count; index++) {
        if (chunks[index].backing != DENSE) continue;
        promoted |= promote(index);
        if (promoted && work_us() > limit_us) break;
    }
    unlock();
    return promoted;
}

static struct timespec timespec_of(size_t us) {
    return (struct timespec){us / 1000000, us % 1000000 * 1000};
}

static void *watch(void *unused) {
    /* With a table of files of its own, the thread neither takes nor loses one of the program's. */
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_IN_OWN_TABLE) != 0) return unused;
    int pagemap = syscall(SYS_openat, AT_FDCWD, PAGEMAP, O_RDONLY);
    size_t pause_us = SHORTEST_PAUSE_US, min_sleep_us = SHORTEST_PAUSE_US;
    for (size_t round = 0; pagemap >= 0 && !stopping; round++) {
        size_t began_us = work_us();
        bool sweep = pause_us > QUICK_PAUSE_US || round % SWEEP_EVERY == 0;
        bool promoted = run_round(pagemap, round, sweep);
        size_t spent_us = work_us() - began_us;
        pause_us = promoted ? SHORTEST_PAUSE_US : smaller(pause_us * 5 / 4, LONGEST_PAUSE_US);
        /* The sleep, which no wakeup ends, lengthens gradually, so as not to delay a first fill. */
        size_t sleep_us = SLEEP_PER_WORK * spent_us * pause_us / LONGEST_PAUSE_US;
        struct timespec sleep_for = timespec_of(promoted ? 0 : larger(sleep_us, min_sleep_us));
        struct timespec deadline = timespec_of(microseconds(CLOCK_REALTIME) + pause_us);
        nanosleep(&sleep_for, NULL);
        bool woken = sem_timedwait(&wakeup, &deadline) == 0;
        /* A program that churns through sparse buffers wakes the thread all the time for nothing,
         * and each round slows its page faults and munmaps. So such wakeups are answered later. */
        bool in_vain = woken && !promoted;
        min_sleep_us = in_vain ? smaller(2 * min_sleep_us, QUICK_PAUSE_US) : SHORTEST_PAUSE_US;
        if (woken) {
            wakeup_pending = false;
            pause_us = SHORTEST_PAUSE_US;
        }
    }
    return unused;
}

/* Called when the main thread calls pthread_exit. The process would otherwise never end. */
static void stop_watcher(void *unused) {
    (void)unused;
    pthread_mutex_lock(&starting);
    stopping = true;
    sem_post(&wakeup);
    pthread_mutex_unlock(&starting);
    if (running) pthread_join(thread, NULL);
}

bool watcher_can_run(void) {
    return advise(NULL, 0, MADV_COLLAPSE) && syscall(SYS_close_range, ~0U, ~0U, 0) == 0 &&
           access(PAGEMAP, R_OK) == 0 && pthread_key_create(&main_thread_key, stop_watcher) == 0;
}

/* Initialises the state in a process that has just started or forked, and so has one thread. */
void watcher_reset(void) {
    running = wakeup_pending = false;
    pthread_mutex_init(&starting, NULL);
    sem_init(&wakeup, 0, 0);
    pthread_setspecific(main_thread_key, &thread);
}

/* The thread starts on the first need, so a program without large buffers never has one. */
void watcher_wake(void) {
    if (!settings.watching || atomic_exchange(&wakeup_pending, true)) return;
    pthread_mutex_lock(&starting);
    if (!running && !stopping) {
        sigset_t all, before; /* The program's signals must go to its own threads. */
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        wakeup_pending = running = pthread_create(&thread, NULL, watch, NULL) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    sem_post(&wakeup);
    pthread_mutex_unlock(&starting);
}
