/* The library's life in a process: reading its settings, forks, and the report at exit. */
#include "arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pages.h"
#include "watcher.h"

#define VARIABLE(name) getenv("PHASEFIT_HUGEPAGES_" name)
#define TRANSPARENT "/sys/kernel/mm/transparent_hugepage/"

static char report_path[4096];

static void before_fork(void) {
    lock_for_fork();
    pages_before_fork();
}

static void after_fork_in_parent(void) {
    int error = errno;
    pages_after_fork(false);
    bool in_use = stats.buffers > 0;
    unlock_after_fork();
    if (in_use) watcher_wake();
    errno = error;
}

static void after_fork_in_child(void) {
    pages_after_fork(true);
    stats = (struct stats){0};
    unlock_after_fork();
    if (settings.watching) watcher_reset();
}

static size_t bytes_or(const char *text, size_t usual) {
    return text && *text ? strtoull(text, NULL, 10) : usual;
}

static bool file_holds(const char *path, const char *word) {
    char text[64] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool found = read(file, text, sizeof text - 1) > 0 && strstr(text, word);
    close(file);
    return found;
}

static void read_settings(void) {
    const char *source = VARIABLE("SOURCE") ?: "auto";
    /* MADV_COLLAPSE would override an administrator's "never", so that is checked here. */
    settings.transparent = file_holds(TRANSPARENT "hpage_pmd_size", "2097152\n") &&
                           !file_holds(TRANSPARENT "enabled", "[never]");
    settings.watching = settings.transparent && watcher_can_run();
    settings.cache_chunks = bytes_or(VARIABLE("CACHE"), 256 << 20) / CHUNK;
    /* Where nothing can be promoted later, the first touch is the only chance. */
    settings.eager_chunks =
        settings.watching ? bytes_or(VARIABLE("EAGER"), 16 << 20) / CHUNK : SIZE_MAX;
    settings.pooled_chunks = strcmp(source, "pool") == 0          ? SIZE_MAX
                             : strcmp(source, "transparent") == 0 ? 0
                                                                  : settings.eager_chunks;
    settings.threshold = larger(bytes_or(VARIABLE("THRESHOLD"), 512 << 10), UNIT);
    snprintf(report_path, sizeof report_path, "%s", VARIABLE("REPORT") ?: "");
}

/* Linked to run before every other library's, so that its fork handlers are nearest to the fork.
 * That is before libc's too, which has yet to set `environ`. */
__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    if (!environ) environ = environment;
    /* The kernel places mappings next to those it has, so none will come this far from ours. */
    uintptr_t neighbour = (uintptr_t)&settings, distance = 8 * ARENA;
    if ((size_t)getpagesize() != PAGE || neighbour < distance + ARENA) return;
    int error = errno;
    arena = (char *)((neighbour - distance) & -ARENA_ALIGNMENT);
    read_settings();
    if (settings.watching) watcher_reset();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    errno = error;
}

/* One write to a file opened for appending, so that the lines of many processes stay whole. */
__attribute__((destructor)) static void report(void) {
    int file = *report_path ? open(report_path, O_WRONLY | O_APPEND | O_CREAT, 0666) : -1;
    if (file < 0) return;
    dprintf(file,
            "pid=%d buffers=%zu reused_buffers=%zu requested_bytes=%zu advised_bytes=%zu "
            "transparent_bytes=%zu pool_bytes=%zu program=%s\n",
            getpid(), stats.buffers, stats.reused_buffers, stats.bytes,
            stats.advised_chunks * CHUNK, stats.huge_chunks * CHUNK, stats.pooled_chunks * CHUNK,
            program_invocation_short_name);
    close(file);
}
