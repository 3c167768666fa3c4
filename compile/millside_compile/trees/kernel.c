/* Millside's tree kernel. The compiler supplies model.h (sizes and integer widths) and the tables.
 *
 * RANKS. A row is first turned into small integers. A slot is one input with a sorted list of edges,
 * and its rank is the number of edges below the input's value, or the slot's own rank for a missing
 * value. A numerical split is then "go right if rank[slot] > cut". Slots from NUMERICAL on are
 * categorical: their edges fence in each category, and a split looks the rank up in a set of bits.
 *
 * NUMBERING. A tree's leaves are numbered from left to right, and split k is the one that lies
 * between leaves k and k + 1. An idle split after the last leaf makes the counts equal, so `nodes` and
 * `leaves` share one index, and tree t begins at starts[t].
 *
 *                 split 1            split   0  1  2  3
 *                /       \           skip   00 -+ 00 00    to the child split; 0 if the child is a leaf
 *           split 0     split 2      first   0  0  2  -    the leftmost leaf below the split
 *            /   \       /   \
 *     leaf  0     1     2     3
 *
 * Trees come in groups of 64, whose leaves are found in one of two ways.
 *
 * WALK (`nodes`; any CPU, any tree). All trees go down one level at a time, and those that reach a
 * leaf drop off the list. No branch depends on the data, and the trees' cache misses overlap.
 *
 * SWEEP (`steps`; vector CPUs, where slots, ranks and leaf numbers fit in bytes). Each tree is one byte
 * lane, and step k holds split k of all 64. Every split is tested, in order. One that goes right rules
 * out the leaves from `first` to k, so a lane whose leaf is among them moves on to k + 1. The leaf that
 * is left is the one that a walk would reach. Categorical splits are settled beforehand: for each rank
 * of each such slot, `turns` holds one bit a lane and step.
 *
 * Leaves are added in the model's own order and precision, so every path gives the same bits.
 */
#include <stddef.h>
#include <stdint.h>

#include "model.h"

#define LANES 64
#define GROUPS ((TREES + LANES - 1) / LANES)
#define EXPORT __attribute__((visibility("default")))
#define TABLE(type, name)                                                                     \
    __asm__(".pushsection .rodata\n.balign 64\n" #name ": .incbin \"" #name "\"\n.popsection"); \
    extern const type name[] __attribute__((visibility("hidden")))

typedef struct { double zero; uint32_t input, edge, count, missing, turn; } Slot;
typedef struct { cut_t cut; slot_t slot; skip_t skip[2]; } Node;
typedef struct { uint8_t slot[LANES], cut[LANES], first[LANES]; } Step;
typedef struct { rank_t of[SLOTS < 256 ? 256 : SLOTS]; } Ranks;
enum { PLAIN, AVX2, AVX512 };

TABLE(Slot, slots);
TABLE(double, edges);
TABLE(uint32_t, starts);
TABLE(uint32_t, roots);
TABLE(Node, nodes);
TABLE(uint8_t, sets);
TABLE(leaf_t, leaves);
TABLE(uint32_t, group_steps); /* where each group's steps begin; a group with none is walked */
TABLE(Step, steps);
TABLE(uint64_t, turns);

double exp(double), log1p(double); /* from the process's own C library: nothing is linked */

static int path;

/* Binary searches, all advancing together so that their loads overlap. */
static void rank_row(const double *row, Ranks *ranks) {
    uint32_t below[SLOTS] = {0};
    for (uint32_t stride = TOP_STRIDE; stride; stride /= 2)
        for (int s = 0; s < SLOTS; s++) {
            uint32_t probe = below[s] + stride < slots[s].count ? below[s] + stride : slots[s].count;
            below[s] += (probe - below[s]) & -(row[slots[s].input] > edges[slots[s].edge + probe]);
        }
    for (int s = 0; s < SLOTS; s++) /* `zero` is negative unless the model takes zeros as missing too */
        ranks->of[s] = __builtin_fabs(row[slots[s].input]) > slots[s].zero ? below[s] : slots[s].missing;
}

static void walk(int tree, int count, const Ranks *ranks, uint32_t *found) {
    uint64_t walking[LANES]; /* the lane in the upper half, the node in the lower */
    for (int lane = 0; lane < count; lane++) walking[lane] = (uint64_t)lane << 32 | roots[tree + lane];
    while (count) {
        size_t kept = 0;
        for (int i = 0; i < count; i++) {
            uint64_t at = walking[i];
            const Node *node = &nodes[(uint32_t)at];
            size_t rank = ranks->of[node->slot], right = rank > node->cut;
            if (SLOTS > NUMERICAL) {
                size_t is_set = node->slot >= NUMERICAL;
                right = (right & ~is_set) | (is_set & sets[(node->cut + rank / 8) & -is_set] >> rank % 8);
            }
            found[at >> 32] = at + right;
            walking[kept] = at + node->skip[right];
            kept += node->skip[right] != 0;
        }
        count = kept;
    }
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

__attribute__((target("avx512f,avx512bw,avx512vbmi")))
static void sweep_avx512(const Step *step, int count, const Ranks *ranks, const uint64_t *turn, uint8_t *out) {
    const __m512i_u *rank = (const __m512i_u *)ranks;
    __m512i leaf = _mm512_setzero_si512(), next = leaf;
    for (int k = 0; k < count; k++, step++) {
        __m512i slot = _mm512_load_si512(step->slot), value = _mm512_permutex2var_epi8(rank[0], slot, rank[1]);
        if (NUMERICAL > 128)
            value = _mm512_mask_mov_epi8(value, _mm512_movepi8_mask(slot),
                                         _mm512_permutex2var_epi8(rank[2], slot, rank[3]));
        __mmask64 right = _mm512_cmpgt_epu8_mask(value, _mm512_load_si512(step->cut));
        if (SLOTS > NUMERICAL) right |= turn[k];
        next = _mm512_add_epi8(next, _mm512_set1_epi8(1));
        leaf = _mm512_mask_mov_epi8(leaf, _mm512_mask_cmpge_epu8_mask(right, leaf, _mm512_load_si512(step->first)), next);
    }
    _mm512_storeu_si512(out, leaf);
}

#define LOAD(bytes) _mm256_load_si256((const __m256i *)(bytes))
#define AT_LEAST(a, b) _mm256_cmpeq_epi8(_mm256_max_epu8(a, b), a)

__attribute__((target("avx2")))
static void sweep_avx2(const Step *step, int count, const Ranks *ranks, const uint64_t *turn, uint8_t *out) {
    const __m256i bit = _mm256_set1_epi64x(0x8040201008040201);
    const __m256i byte = _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
    __m256i leaf[2] = {0}, next = {0};
    for (int k = 0; k < count; k++, step++) {
        next = _mm256_add_epi8(next, _mm256_set1_epi8(1));
        for (int half = 0; half < 2; half++) {
            __m256i slot = LOAD(step->slot + 32 * half), value = {0};
            for (int s = 0; s < NUMERICAL; s += 16) { /* a shuffle reaches 16 slots, and gives 0 for the rest */
                __m256i rank = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)&ranks->of[s]));
                value |= _mm256_shuffle_epi8(rank, _mm256_adds_epu8(slot ^ _mm256_set1_epi8(s), _mm256_set1_epi8(112)));
            }
            __m256i right = ~AT_LEAST(LOAD(step->cut + 32 * half), value);
            if (SLOTS > NUMERICAL)
                right |= _mm256_cmpeq_epi8(_mm256_shuffle_epi8(_mm256_set1_epi32(turn[k] >> 32 * half), byte) & bit, bit);
            leaf[half] = _mm256_max_epu8(leaf[half], next & right & AT_LEAST(leaf[half], LOAD(step->first + 32 * half)));
        }
    }
    __builtin_memcpy(out, leaf, LANES);
}

static void sweep(int group, const Ranks *ranks, uint32_t *found) {
    int begin = group_steps[group], count = group_steps[group + 1] - begin;
    uint64_t turn[255];
    uint8_t leaf[LANES];
    for (int s = NUMERICAL; s < SLOTS; s++) {
        const uint64_t *own = &turns[(size_t)(slots[s].turn + ranks->of[s]) * STEPS + begin];
        for (int k = 0; k < count; k++) turn[k] = own[k] | (s > NUMERICAL ? turn[k] : 0);
    }
    (path == AVX512 ? sweep_avx512 : sweep_avx2)(&steps[begin], count, ranks, turn, leaf);
    for (int lane = 0; lane < LANES; lane++) found[lane] = starts[group * LANES + lane] + leaf[lane];
}

EXPORT int millside_best_path(void) {
    unsigned a, b, c, d, saved; /* the registers that the operating system saves */
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX)) return PLAIN;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if ((saved & 0x06) != 0x06 || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return PLAIN;
    return (saved & 0xe0) == 0xe0 && b & bit_AVX512F && b & bit_AVX512BW && c & bit_AVX512VBMI ? AVX512 : AVX2;
}
#else
#define sweep(group, ranks, found)
EXPORT int millside_best_path(void) { return PLAIN; }
#endif

EXPORT void millside_use_path(int wanted) { path = wanted; }
__attribute__((constructor)) static void use_best_path(void) { path = millside_best_path(); }

/* Up to BLOCK rows go through each group together, while its tables are in the cache. */
static void margins(const double *rows, size_t count, double *out) {
    Ranks ranks[BLOCK];
    leaf_t sums[BLOCK];
    for (size_t r = 0; r < count; r++) rank_row(rows + r * INPUTS, &ranks[r]), sums[r] = BASE;
    for (int group = 0; group < GROUPS; group++) {
        int tree = group * LANES, lanes = TREES - tree < LANES ? TREES - tree : LANES;
        for (size_t r = 0; r < count; r++) {
            uint32_t found[LANES];
            if (path != PLAIN && group_steps[group + 1] > group_steps[group]) sweep(group, &ranks[r], found);
            else walk(tree, lanes, &ranks[r], found);
            for (int lane = 0; lane < lanes; lane++) sums[r] += leaves[found[lane]];
        }
    }
    for (size_t r = 0; r < count; r++) out[r] = sums[r] / DIVISOR;
}

static double respond(double x) { return RESPONSE; }

EXPORT void millside_predict(const double *rows, size_t count, double *out) {
    for (size_t r = 0; r < count; r += BLOCK) margins(rows + r * INPUTS, count - r < BLOCK ? count - r : BLOCK, out + r);
    for (size_t r = 0; r < count; r++) out[r] = respond(out[r]);
}

EXPORT double millside_predict_one(const double *row) {
    double margin;
    margins(row, 1, &margin);
    return respond(margin);
}

/* Treelite's predictor interface. Its union takes any double whose low 32 bits are all ones as missing. */
union Entry { int missing; double value; };

EXPORT void predict(const union Entry *data, int margin_only, double *out) {
    double row[INPUTS];
    for (int i = 0; i < INPUTS; i++) row[i] = data[i].missing == -1 ? __builtin_nan("") : data[i].value;
    margins(row, 1, out);
    if (!margin_only) *out = respond(*out);
}

EXPORT int32_t get_num_feature(void) { return INPUTS; }
EXPORT int32_t get_num_target(void) { return 1; }
EXPORT void get_num_class(int32_t *out) { *out = 1; }
EXPORT const char *get_threshold_type(void) { return "float64"; }
EXPORT const char *get_leaf_output_type(void) { return "float64"; }
