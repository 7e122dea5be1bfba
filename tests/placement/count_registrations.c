/* Preloaded, it prints a line for each registration of the size that resend.c sends. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

static void *real(const char *name, size_t length) {
    if (length >> 20 == 4) dprintf(1, "registered\n");
    return dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name);
}

void *ibv_reg_mr(void *domain, void *start, size_t length, int access) {
    return ((__typeof__(ibv_reg_mr) *)real(__func__, length))(domain, start, length, access);
}

void *ibv_reg_mr_iova2(void *domain, void *start, size_t length, uint64_t iova, unsigned access) {
    return ((__typeof__(ibv_reg_mr_iova2) *)real(__func__, length))(domain, start, length, iova,
                                                                    access);
}
