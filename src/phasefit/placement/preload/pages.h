/* Maps chunks and changes their page size. The caller holds the lock, except for pages_move. */
#pragma once

#include "arena.h"

bool pages_map(size_t first, size_t end, bool expect_dense);
void pages_advise(size_t index);
void pages_demote(size_t first, size_t end);
bool pages_move(size_t from, size_t to);
void pages_before_fork(void);
void pages_after_fork(bool in_child);
