// One k-means iteration. `sums` has each cluster's coordinates, then the counts, then the inertia.
#include "vectors.h"

#define VECTORS (LANES == 16 ? 4 : 2)
#define ROWS (VECTORS * LANES)
#define TILE (K % 4 == 0 ? 4 : K % 2 == 0 ? 2 : 1)

typedef float four __attribute__((vector_size(16), aligned(4)));

INLINE void add_row(float *partial, const float *row) {
#if D == 3  // The fourth lane counts. It reads the next row's first value, so no row may be last.
    four values = *(const four *)row;
    values[3] = 1;
    *(four *)partial += values;
#else
    FOR(j, D / LANES) ((vec *)partial)[j] += ((const vec *)row)[j];
    partial[D] += 1;
#endif
}

void kmeans(const float *points, int64_t count, const float *centers, double *sums) {
    enum { WIDTH = D == 3 ? 4 : D + LANES };
    _Alignas(64) float partials[K][WIDTH] = {0}, spare[ROWS * D + 1];
    _Alignas(64) vec x[D][VECTORS], inertia = {0};
    for (int64_t first = 0; first < count; first += ROWS) {
        const int64_t left = count - first;
        const float *rows = points + first * D;
        if (left <= ROWS) rows = memcpy(memset(spare, 0, sizeof spare), rows, 4 * left * D);
        vec least[VECTORS];
        ivec nearest[VECTORS];
        UNROLL FOR(v, VECTORS) {
            transpose(rows + v * LANES * D, &x[0][v], VECTORS);
            least[v] = (vec){0} + __builtin_inff(), nearest[v] = (ivec){0};
        }
        for (int k = 0; k < K; k += TILE) {
            if (D > 3) prefetch(points + (first + ROWS) * D + k * ROWS * D / K, TILE * ROWS * D / K);
            vec distance[TILE][VECTORS] = {0};
            FOR(j, D) UNROLL FOR(t, TILE) UNROLL FOR(v, VECTORS) {
                const vec difference = x[j][v] - centers[(k + t) * D + j];
                distance[t][v] += difference * difference;
            }
            UNROLL FOR(t, TILE) UNROLL FOR(v, VECTORS) {
                const ivec closer = distance[t][v] < least[v];
                least[v] = choose(closer, distance[t][v], least[v]);
                nearest[v] = (closer & (k + t)) | (~closer & nearest[v]);
            }
        }
        int32_t labels[ROWS];
        memcpy(labels, nearest, sizeof labels);
        UNROLL FOR(v, VECTORS) inertia += choose(is_real_row(v, left), least[v], (vec){0});
        FOR(r, left < ROWS ? left : ROWS) add_row(partials[labels[r]], rows + r * D);
        if ((first + ROWS) % STRETCH == 0 || left <= ROWS) {
            FOR(k, K) {
                FOR(j, D) sums[k * D + j] += partials[k][j];
                sums[K * D + k] += partials[k][D];
            }
            memset(partials, 0, sizeof partials);
            flush(&inertia, sums + K * D + K, 1);
        }
    }
}
