// Moments about an anchor. `sums` has the deviations, then the lower triangle of their products.
#include "vectors.h"

#define VECTORS 8
#define ROWS (VECTORS * LANES)

void pca(const float *points, int64_t count, const float *anchor, double *sums) {
    _Alignas(64) vec x[D][VECTORS], deviations[D] = {0}, products[D][D] = {0};
    float spare[ROWS * D];
    for (int64_t first = 0; first < count; first += ROWS) {
        const int64_t left = count - first;
        const float *rows = whole_block(points + first * D, left, ROWS, spare);
        FOR(v, VECTORS) {
            transpose(rows + v * LANES * D, &x[0][v], VECTORS);
            const ivec real = is_real_row(v, left);
            FOR(a, D) deviations[a] += x[a][v] = choose(real, x[a][v] - anchor[a], (vec){0});
        }
        add_products(VECTORS, x, x, products, points + (first + ROWS) * D, ROWS * D);
        if ((first + ROWS) % (LANES * 256) == 0 || left <= ROWS) {
            flush(deviations, sums, D);
            FOR(a, D) flush(products[a], sums + D + a * D, a + 1);
        }
    }
}
