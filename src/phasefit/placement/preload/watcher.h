/* The thread that promotes chunks. Call these without the lock. */
#pragma once

#include "arena.h"

bool watcher_can_run(void);
void watcher_reset(void);
void watcher_wake(void);
