// One EM iteration. `sums` has the shares, the deviations, their squares, and the log likelihood.
#include "vectors.h"

#define VECTORS 8
#define ROWS (VECTORS * LANES)
#define SQUARES (FULL ? D * D : D)

INLINE vec exponential(vec x) {  // Of x <= 0.
    x = choose(x < -80.0f, (vec){0} - 80.0f, x);
    const vec shifted = x * 1.44269504f + 12582912.0f, twos = shifted - 12582912.0f;
    const vec r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    const vec tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f));
    const vec series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * tail)));
    return (vec)((ivec)series + ((ivec)shifted << 23));
}

INLINE vec logarithm(vec x) {  // Of x >= 1.
    const ivec twos = ((ivec)x - 0x3f3504f3) >> 23;
    const vec m = (vec)((ivec)x - (twos << 23)), s = (m - 1) / (m + 1), z = s * s;
    const vec series = s * (2 + z * (2 / 3.0f + z * (2 / 5.0f + z * (2 / 7.0f))));
    return series + __builtin_convertvector(twos, vec) * 0.69314718f;
}

INLINE void distances(vec x[D][VECTORS], const float *mean, const float *factor, vec *out) {
#if FULL
    FOR(v, VECTORS) {
        vec whitened[D] = {0}, even = {0}, odd = {0};
        UNROLL FOR(a, D) {
            const vec difference = x[a][v] - mean[a];
            UNROLL for (int b = a; b < D; b++) whitened[b] += difference * factor[a * D + b];
            *(a % 2 ? &odd : &even) += whitened[a] * whitened[a];
        }
        out[v] = even + odd;
        __asm__ volatile("" ::: "memory");  // Or the compiler spills 136 hoisted broadcasts.
    }
#else
    vec distance[VECTORS] = {0};
    FOR(a, D) UNROLL FOR(v, VECTORS) {
        const vec whitened = (x[a][v] - mean[a]) * factor[a];
        distance[v] += whitened * whitened;
    }
    UNROLL FOR(v, VECTORS) out[v] = distance[v];
#endif
}

INLINE void add_moments(vec x[D][VECTORS], const vec *shares, const float *mean, vec *deviations,
                        vec *squares) {
#if FULL
    _Alignas(64) vec centred[D][VECTORS], weighted[D][VECTORS];
    FOR(a, D) UNROLL FOR(v, VECTORS) {
        centred[a][v] = x[a][v] - mean[a];
        deviations[a] += weighted[a][v] = shares[v] * centred[a][v];
    }
    add_products(VECTORS, weighted, centred, (vec(*)[D])squares, 0, 0);
#else
    FOR(a, D) {
        vec sum = deviations[a], square = squares[a];
        UNROLL FOR(v, VECTORS) {
            const vec centred = x[a][v] - mean[a], weighted = shares[v] * centred;
            sum += weighted, square += weighted * centred;
        }
        deviations[a] = sum, squares[a] = square;
    }
#endif
}

void em(const float *points, int64_t count, const float *means, const float *factors,
        const float *offsets, double *sums) {
    enum { SUMS = K + K * D + K * SQUARES + 1 };
    _Alignas(64) vec x[D][VECTORS], shares[K][VECTORS], partials[SUMS] = {0};
    float spare[ROWS * D];
    for (int64_t first = 0; first < count; first += ROWS) {
        const int64_t left = count - first;
        const float *rows = whole_block(points + first * D, left, ROWS, spare);
        FOR(v, VECTORS) transpose(rows + v * LANES * D, &x[0][v], VECTORS);
        FOR(k, K) {
            prefetch(points + (first + ROWS) * D + k * ROWS * D / K, ROWS * D / K);
            distances(x, means + k * D, factors + k * SQUARES, shares[k]);
        }
        FOR(v, VECTORS) {
            vec largest = (vec){0} - __builtin_inff(), total = {0};
            FOR(k, K) {
                shares[k][v] = offsets[k] - 0.5f * shares[k][v];
                largest = choose(shares[k][v] > largest, shares[k][v], largest);
            }
            FOR(k, K) total += shares[k][v] = exponential(shares[k][v] - largest);
            const ivec real = is_real_row(v, left);
            const vec scale = choose(real, 1 / total, (vec){0});
            FOR(k, K) partials[k] += shares[k][v] *= scale;
            partials[SUMS - 1] += choose(real, largest + logarithm(total), (vec){0});
        }
        FOR(k, K)
            add_moments(x, shares[k], means + k * D, partials + K + k * D,
                        partials + K + K * D + k * SQUARES);
        if ((first + ROWS) % (LANES * 256) == 0 || left <= ROWS) flush(partials, sums, SUMS);
    }
}
