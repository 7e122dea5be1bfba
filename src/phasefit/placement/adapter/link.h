/* Two reliable queue pairs on one adapter, connected to each other. A message between them takes
 * the adapter's whole path, address translation and DMA included, but crosses no cable. */
#pragma once

#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <stdbool.h>

enum { MOST_PIECES = 32 };

struct link {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_cq *completions;
    struct ibv_qp *sender, *receiver;
    unsigned max_pieces, max_inline_bytes;
};

/* An empty name means the first adapter, and a negative index the first RoCE v2 address. */
struct link link_open(const char *name, int port, int gid_index);

/* Sends `count` pieces, as one message or each as its own. Returns the bytes that arrived. */
size_t link_transfer(const struct link *link, struct ibv_sge *from, struct ibv_sge *to, int count,
                     bool as_one);
