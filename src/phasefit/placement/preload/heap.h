/* The heap of large buffers. These functions take the lock themselves and preserve errno. They
 * return NULL or 0 where the caller should turn to libc. */
#pragma once

#include "arena.h"

void *heap_allocate(size_t size, size_t alignment, bool zeroed);
void *heap_resize(void *buffer, size_t old_size, size_t size);
void heap_free(void *buffer, size_t size);
size_t heap_size(const void *buffer);
