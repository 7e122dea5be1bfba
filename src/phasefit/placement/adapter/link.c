#include "link.h"

#include <err.h>
#include <errno.h>
#include <string.h>

static void must(int error, const char *what) {
    if (error) errx(1, "cannot %s: %s", what, strerror(error > 0 ? error : errno));
}

static struct ibv_context *open_adapter(const char *name) {
    struct ibv_device **adapters = ibv_get_device_list(NULL);
    for (int i = 0; adapters && adapters[i]; i++) {
        if (*name && strcmp(name, ibv_get_device_name(adapters[i])) != 0) continue;
        struct ibv_context *context = ibv_open_device(adapters[i]);
        if (!context) err(1, "cannot open %s", ibv_get_device_name(adapters[i]));
        ibv_free_device_list(adapters);
        return context;
    }
    errx(1, "there is no InfiniBand or RoCE adapter%s%s; ibv_devices lists them",
         *name ? " named " : "", name);
}

/* The first RoCE v2 address that is not link-local, or else the first of all. */
static int routable_gid(struct ibv_context *context, int port, int count) {
    struct ibv_gid_entry entry;
    for (int index = 0; index < count; index++)
        if (ibv_query_gid_ex(context, port, index, &entry, 0) == 0 &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2 && entry.gid.raw[0] != 0xfe)
            return index;
    return 0;
}

/* An adapter does not say how much it can send inline: one asks for less until it agrees. */
static struct ibv_qp *create_queue_pair(struct link *link) {
    for (unsigned inline_bytes = 512;; inline_bytes /= 2) {
        struct ibv_qp_init_attr wanted = {
            .send_cq = link->completions,
            .recv_cq = link->completions,
            .qp_type = IBV_QPT_RC,
            .cap = {MOST_PIECES, MOST_PIECES, link->max_pieces, link->max_pieces, inline_bytes},
        };
        struct ibv_qp *pair = ibv_create_qp(link->domain, &wanted);
        link->max_inline_bytes = inline_bytes;
        if (pair) return pair;
        if (!inline_bytes) err(1, "cannot create a queue pair");
    }
}

static void connect_to(struct ibv_qp *pair, const struct ibv_qp *peer, struct ibv_ah_attr path,
                       enum ibv_mtu mtu) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = path.port_num};
    int fields = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    must(ibv_modify_qp(pair, &attr, IBV_QP_STATE | fields), "initialise a queue pair");

    attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR,
                                .ah_attr = path,
                                .path_mtu = mtu,
                                .dest_qp_num = peer->qp_num,
                                .min_rnr_timer = 12};
    fields = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    must(ibv_modify_qp(pair, &attr, IBV_QP_STATE | fields), "connect; try another GID index");

    /* Both kinds of retry are finite, so a dead link ends in an error. */
    attr = (struct ibv_qp_attr){
        .qp_state = IBV_QPS_RTS, .timeout = 18, .retry_cnt = 7, .rnr_retry = 6};
    fields = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC;
    must(ibv_modify_qp(pair, &attr, IBV_QP_STATE | fields), "start a queue pair");
}

struct link link_open(const char *name, int port, int gid_index) {
    struct link link = {.context = open_adapter(name)};
    struct ibv_device_attr adapter;
    struct ibv_port_attr state;
    must(ibv_query_device(link.context, &adapter), "query the adapter");
    must(ibv_query_port(link.context, port, &state), "query the port");
    if (state.state != IBV_PORT_ACTIVE) errx(1, "port %d is not active", port);

    struct ibv_ah_attr path = {.dlid = state.lid, .port_num = port};
    if (state.link_layer == IBV_LINK_LAYER_ETHERNET || gid_index >= 0) {
        if (gid_index < 0) gid_index = routable_gid(link.context, port, state.gid_tbl_len);
        path.is_global = 1;
        path.grh = (struct ibv_global_route){.sgid_index = gid_index, .hop_limit = 1};
        must(ibv_query_gid(link.context, port, gid_index, &path.grh.dgid), "read the GID");
    }

    link.max_pieces = adapter.max_sge < MOST_PIECES ? adapter.max_sge : MOST_PIECES;
    link.domain = ibv_alloc_pd(link.context);
    link.completions = ibv_create_cq(link.context, 2 * MOST_PIECES, NULL, NULL, 0);
    if (!link.domain || !link.completions) err(1, "cannot set up the adapter");
    link.receiver = create_queue_pair(&link);
    link.sender = create_queue_pair(&link);
    connect_to(link.sender, link.receiver, path, state.active_mtu);
    connect_to(link.receiver, link.sender, path, state.active_mtu);
    return link;
}

size_t link_transfer(const struct link *link, struct ibv_sge *from, struct ibv_sge *to, int count,
                     bool as_one) {
    int messages = as_one ? 1 : count, pieces = as_one ? count : 1;
    bool is_inline = (size_t)pieces * from->length <= link->max_inline_bytes;
    struct ibv_recv_wr receives[MOST_PIECES], *refused_receive;
    struct ibv_send_wr sends[MOST_PIECES], *refused_send;
    for (int i = 0; i < messages; i++) {
        bool last = i == messages - 1;
        receives[i] = (struct ibv_recv_wr){
            .next = last ? NULL : &receives[i + 1], .sg_list = &to[i], .num_sge = pieces};
        sends[i] = (struct ibv_send_wr){.next = last ? NULL : &sends[i + 1],
                                        .sg_list = &from[i],
                                        .num_sge = pieces,
                                        .opcode = IBV_WR_SEND,
                                        .send_flags = (last ? IBV_SEND_SIGNALED : 0) |
                                                      (is_inline ? IBV_SEND_INLINE : 0)};
    }
    must(ibv_post_recv(link->receiver, receives, &refused_receive), "post a receive");
    must(ibv_post_send(link->sender, sends, &refused_send), "post a send");

    size_t arrived = 0;
    for (int pending = messages + 1; pending;) {
        struct ibv_wc done;
        int found = ibv_poll_cq(link->completions, 1, &done);
        if (found < 0) errx(1, "cannot poll for completions");
        if (!found) continue;
        if (done.status) errx(1, "a message failed: %s", ibv_wc_status_str(done.status));
        if (done.opcode == IBV_WC_RECV) arrived += done.byte_len;
        pending--;
    }
    return arrived;
}
