// What the hand-written CPU kernels share. The build defines D, K and FULL.
// Lanes run across rows, and float partial sums are added to doubles every STRETCH rows.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define STRETCH 4096
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define FOR(i, n) for (int i = 0; i < (n); i++)

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));

INLINE ivec lane_numbers(void) {
    ivec numbers;
    UNROLL FOR(lane, LANES) numbers[lane] = lane;
    return numbers;
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE double total_of(vec v) {
    double total = 0;
    FOR(lane, LANES) total += v[lane];
    return total;
}

// LANES rows become D vectors, `stride` apart.
INLINE void transpose(const float *rows, vec *columns, int stride) {
    const ivec lanes = lane_numbers();
#if D % LANES == 0
    const ivec low = lanes / 2 + lanes % 2 * LANES, high = low + LANES / 2;
    for (int j = 0; j < D; j += LANES) {
        vec square[LANES], next[LANES];
        UNROLL FOR(r, LANES) square[r] = *(const vec *)(rows + r * D + j);
        UNROLL FOR(round, __builtin_ctz(LANES)) {
            UNROLL FOR(r, LANES / 2) {
                next[2 * r] = __builtin_shuffle(square[r], square[r + LANES / 2], low);
                next[2 * r + 1] = __builtin_shuffle(square[r], square[r + LANES / 2], high);
            }
            UNROLL FOR(r, LANES) square[r] = next[r];
        }
        UNROLL FOR(r, LANES) columns[(j + r) * stride] = square[r];
    }
#else
    const vec *whole = (const vec *)rows;
    UNROLL FOR(j, D) {
        const ivec wanted = lanes * D + j;
        vec column = __builtin_shuffle(whole[0], wanted);
        UNROLL for (int part = 1; part < D; part++) {
            const ivec here = wanted / LANES == part;
            const ivec from = (here & (wanted % LANES + LANES)) | (~here & lanes);
            column = __builtin_shuffle(column, whole[part], from);
        }
        columns[j * stride] = column;
    }
#endif
}

// A block's rows where they are, or padded with zeros if fewer than `size` are left.
INLINE const float *whole_block(const float *rows, int64_t left, int size, float *spare) {
    if (left >= size) return rows;
    memset(spare, 0, sizeof(float) * size * D);
    return memcpy(spare, rows, sizeof(float) * left * D);
}

INLINE void prefetch(const float *first, int floats) {
    for (int i = 0; i < floats; i += 16) __builtin_prefetch(first + i, 0, 2);
}

INLINE ivec is_real_row(int vector, int64_t left) {
    return lane_numbers() + vector * LANES < (int)(left < STRETCH ? left : STRETCH);
}

// products[a][b] += left[a] · right[b] for b <= a, in register tiles of 4 × 4.
INLINE void add_products(int depth, vec left[D][depth], vec right[D][depth], vec products[D][D],
                         const float *coming, int coming_floats) {
    const int part = coming_floats / ((D + 3) / 4 * (D / 4 + 1) / 2 + (D < 4)) / 16 * 16 + 16;
    for (int a = 0; a + 4 <= D; a += 4)
        for (int b = 0; b <= a; b += 4, coming += part) {
            if (coming_floats) prefetch(coming, part);
            vec tile[4][4];
            UNROLL FOR(p, 4) UNROLL FOR(q, 4) tile[p][q] = products[a + p][b + q];
            if (a == b)
                FOR(v, depth) UNROLL FOR(p, 4) UNROLL FOR(q, p + 1)
                    tile[p][q] += left[a + p][v] * right[b + q][v];
            else
                FOR(v, depth) UNROLL FOR(p, 4) UNROLL FOR(q, 4)
                    tile[p][q] += left[a + p][v] * right[b + q][v];
            UNROLL FOR(p, 4) UNROLL FOR(q, 4) products[a + p][b + q] = tile[p][q];
        }
}

INLINE void flush(vec *partials, double *sums, int count) {
    FOR(i, count) sums[i] += total_of(partials[i]);
    memset(partials, 0, sizeof(vec) * count);
}
