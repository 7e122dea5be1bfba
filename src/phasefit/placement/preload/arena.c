/* The state that the rest of the library shares. */
#include "arena.h"

struct settings settings = {.threshold = SIZE_MAX};
struct stats stats;
char *arena;
struct chunk chunks[ARENA / CHUNK];
size_t chunk_count;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* Other libraries' fork handlers may allocate while the forking thread holds the lock. */
static __thread bool forking __attribute__((tls_model("initial-exec")));

void lock(void) {
    if (!forking) pthread_mutex_lock(&mutex);
}

void unlock(void) {
    if (!forking) pthread_mutex_unlock(&mutex);
}

void lock_for_fork(void) {
    lock();
    forking = true;
}

void unlock_after_fork(void) {
    forking = false;
    unlock();
}
