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
 * WALK (`nodes`; any CPU, any tree). Eight trees go down side by side until none moves any more. No
 * branch depends on a single split, and the trees' loads overlap. If the model has categories, a node's
 * cut is instead where its bits begin in `sets`; numerical splits point into one run of zeros, then ones.
 *
 * SWEEP (`steps`; vector CPUs, where slots, ranks and leaf numbers fit in bytes). Each tree is one byte
 * lane, and step k holds split k of all 64. Every split is tested, in order. One that goes right rules
 * out the leaves from `first` to k, so a lane whose leaf is among them moves on to k + 1. The leaf that
 * is left is the one that a walk would reach. Categorical splits are settled beforehand: for each rank
 * of each such slot, `turns` holds one bit a lane and step.
 *
 * Leaves are added in the model's own order and precision, so every path gives the same bits.
 * Coils come minutes apart and find the caches empty, so memory is asked for well before it is used.
 */
#include <stddef.h>
#include <stdint.h>

#include "model.h"

#define LANES 64
#define ABREAST 8
#define CACHE_LINE 64
#define GROUP (STEPS ? LANES : 16) /* trees. With no sweep at all they are deep, and fewer fit in the cache */
#define GROUPS ((TREES + GROUP - 1) / GROUP)
#define EXPORT __attribute__((visibility("default")))
#define TABLE(type, name)                                                                       \
    __asm__(".pushsection .rodata\n.balign 64\n" #name ": .incbin \"" #name "\"\n.popsection"); \
    extern const type name[] __attribute__((visibility("hidden")))

typedef struct { double zero; uint32_t input, edge, count, missing, turn; } Slot;
typedef struct { cut_t cut; slot_t slot; skip_t skip[2]; } Node;
typedef struct { uint8_t slot[LANES], cut[LANES], first[LANES]; } Step;
typedef struct { rank_t of[SLOTS < 256 ? 256 : SLOTS]; } Ranks;
enum { PLAIN, AVX2, AVX512 };

TABLE(Slot, slots);
TABLE(double, edges);
TABLE(uint32_t, starts); /* this and `roots` run on past the last tree, for the spare lanes */
TABLE(uint32_t, roots);
TABLE(Node, nodes);
TABLE(uint32_t, sets);
TABLE(leaf_t, leaves);
TABLE(uint32_t, group_steps); /* where each group's steps begin; a group with none is walked */
TABLE(Step, steps);
TABLE(uint64_t, turns);

double exp(double); /* from the process's own C library: nothing is linked */

static int path;

static inline void fetch(const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((const char *)from + at, 0, 3);
}

/* Binary searches of `width` slots for `count` rows, all advancing together so that their loads overlap.
 * Each slot's edges end in infinity. */
static inline __attribute__((always_inline))
void rank(const double *rows, int count, int first, int width, Ranks *ranks) {
    uint32_t below[SLOTS < ABREAST ? ABREAST : SLOTS];
    for (int i = 0; i < count * width; i++) below[i] = 0;
    for (int level = SEARCH_LEVELS - 1; level >= 0; level--)
        for (int i = 0; i < count * width; i++) {
            const Slot *slot = &slots[first + i % width];
            uint32_t probe = below[i] + (1u << level) - 1;
            if (probe > slot->count) probe = slot->count;
            below[i] += (uint32_t)(rows[i / width * INPUTS + slot->input] > edges[slot->edge + probe]) << level;
        }
    for (int i = 0; i < count * width; i++) { /* `zero` is negative unless zeros count as missing too */
        const Slot *slot = &slots[first + i % width];
        int is_known = __builtin_fabs(rows[i / width * INPUTS + slot->input]) > slot->zero;
        ranks[i / width].of[first + i % width] = is_known ? below[i] : slot->missing;
    }
}

/* Many rows go through one slot at a time, while its edges are in the cache. A lone row takes all at once. */
static void rank_rows(const double *rows, size_t count, Ranks *ranks) {
    size_t abreast = count / ABREAST * ABREAST;
    for (int s = 0; s < SLOTS && abreast; s++)
        for (size_t r = 0; r < abreast; r += ABREAST) rank(rows + r * INPUTS, ABREAST, s, 1, &ranks[r]);
    for (size_t r = abreast; r < count; r++) rank(rows + r * INPUTS, 1, 0, SLOTS, &ranks[r]);
}

static inline size_t goes_right(const Node *node, const Ranks *ranks) {
    size_t rank = ranks->of[node->slot], bit = node->cut + rank;
    return SLOTS == NUMERICAL ? rank > node->cut : sets[bit / 32] >> bit % 32 & 1;
}

static void walk(int tree, int count, const Ranks *ranks, uint32_t *found) {
    for (int end = tree + count; tree < end; tree += ABREAST, found += ABREAST) {
        size_t next = starts[tree + ABREAST], bytes = (starts[tree + 2 * ABREAST] - next) * sizeof(Node);
        if (bytes <= 8192) fetch(&nodes[next], bytes); /* of larger trees, a walk sees too small a share */
        ptrdiff_t at[ABREAST], moved;
        for (int i = 0; i < ABREAST; i++) at[i] = roots[tree + i];
        do {
            moved = 0;
            for (int i = 0; i < ABREAST; i++) {
                ptrdiff_t skip = nodes[at[i]].skip[goes_right(&nodes[at[i]], ranks)];
                at[i] += skip, moved |= skip;
            }
        } while (moved);
        for (int i = 0; i < ABREAST; i++) found[i] = at[i] + goes_right(&nodes[at[i]], ranks);
    }
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define STEPS_AHEAD 32
#define LOAD512(bytes) _mm512_loadu_si512(bytes)

__attribute__((target("avx512f,avx512bw,avx512vbmi")))
static void sweep_avx512(const Step *step, int count, const void *ranks, const uint64_t *turn, uint8_t *out) {
    const uint8_t *rank = ranks;
    __m512i leaf = {0}, next = {0};
    for (int k = 0; k < count; k++, step++) {
        fetch(step + STEPS_AHEAD, sizeof(Step));
        __m512i slot = LOAD512(step->slot);
        __m512i value = _mm512_permutex2var_epi8(LOAD512(rank), slot, LOAD512(rank + 64));
        if (NUMERICAL > 128) {
            __m512i upper = _mm512_permutex2var_epi8(LOAD512(rank + 128), slot, LOAD512(rank + 192));
            value = _mm512_mask_mov_epi8(value, _mm512_movepi8_mask(slot), upper);
        }
        __mmask64 right = _mm512_cmpgt_epu8_mask(value, LOAD512(step->cut));
        if (SLOTS > NUMERICAL) right |= turn[k];
        __mmask64 ruled_out = _mm512_mask_cmpge_epu8_mask(right, leaf, LOAD512(step->first));
        next = _mm512_add_epi8(next, _mm512_set1_epi8(1));
        leaf = _mm512_mask_mov_epi8(leaf, ruled_out, next);
    }
    _mm512_storeu_si512(out, leaf);
}

#define LOAD256(bytes) _mm256_loadu_si256((const __m256i *)(bytes))
#define AT_LEAST(a, b) _mm256_cmpeq_epi8(_mm256_max_epu8(a, b), a)

/* The same, on 32 lanes at a time, with bytes of all ones in place of mask bits. */
__attribute__((target("avx2")))
static void sweep_avx2(const Step *step, int count, const void *ranks, const uint64_t *turn, uint8_t *out) {
    const __m256i own_bit = _mm256_set1_epi64x(0x8040201008040201);
    const __m256i own_byte = {0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303};
    __m256i leaf[2] = {0}, next = {0};
    for (int k = 0; k < count; k++, step++) {
        fetch(step + STEPS_AHEAD, sizeof(Step));
        next = _mm256_add_epi8(next, _mm256_set1_epi8(1));
        for (int half = 0; half < 2; half++) {
            __m256i slot = LOAD256(step->slot + 32 * half), value = {0};
            /* A shuffle reaches 16 slots. For the others, adding 112 sets the top bit, which gives 0. */
            for (int s = 0; s < NUMERICAL; s += 16) {
                __m256i rank = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)ranks + s / 16));
                __m256i index = _mm256_adds_epu8(slot ^ _mm256_set1_epi8(s), _mm256_set1_epi8(112));
                value |= _mm256_shuffle_epi8(rank, index);
            }
            __m256i right = ~AT_LEAST(LOAD256(step->cut + 32 * half), value);
            if (SLOTS > NUMERICAL) {
                __m256i bits = _mm256_shuffle_epi8(_mm256_set1_epi32(turn[k] >> 32 * half), own_byte);
                right |= _mm256_cmpeq_epi8(bits & own_bit, own_bit);
            }
            __m256i ruled_out = right & AT_LEAST(leaf[half], LOAD256(step->first + 32 * half));
            leaf[half] = _mm256_max_epu8(leaf[half], ruled_out & next);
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
        fetch(own + count, count * sizeof *own);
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
    int vbmi = (saved & 0xe0) == 0xe0 && (b & bit_AVX512F) && (b & bit_AVX512BW) && (c & bit_AVX512VBMI);
    return vbmi ? AVX512 : AVX2;
}
#else
#define sweep(group, ranks, found)
EXPORT int millside_best_path(void) { return PLAIN; }
#endif

EXPORT void millside_use_path(int wanted) { path = wanted; }
__attribute__((constructor)) static void use_best_path(void) { path = millside_best_path(); }

static void add(leaf_t *sum, const uint32_t *found, int count) {
    leaf_t total = *sum;
    for (int lane = 0; lane < count; lane++) total += leaves[found[lane]];
    *sum = total;
}

/* Up to BLOCK rows go through each group together, while its tables are in the cache. The leaves that
 * one search finds are added after the next search, when they have arrived from memory. */
static void margins(const double *rows, size_t count, double *out) {
    Ranks ranks[count];
    leaf_t sums[count], *sum = sums;
    uint32_t found[LANES], earlier[LANES];
    int waiting = 0;
    rank_rows(rows, count, ranks);
    for (size_t r = 0; r < count; r++) sums[r] = BASE;
    for (int group = 0; group < GROUPS; group++) {
        int tree = group * GROUP, lanes = TREES - tree < GROUP ? TREES - tree : GROUP;
        int swept = STEPS && path != PLAIN && group_steps[group + 1] > group_steps[group];
        for (size_t r = 0; r < count; r++) {
            if (swept) sweep(group, &ranks[r], found);
            else walk(tree, lanes, &ranks[r], found);
            add(sum, earlier, waiting);
            for (int lane = 0; lane < lanes; lane++) fetch(&leaves[earlier[lane] = found[lane]], 1);
            sum = &sums[r], waiting = lanes;
        }
    }
    add(sum, earlier, waiting);
    for (size_t r = 0; r < count; r++) out[r] = sums[r] / DIVISOR;
}

static double respond(double x) { return RESPONSE; }

EXPORT void millside_predict(const double *rows, size_t count, double *out) {
    for (size_t r = 0; r < count; r += BLOCK)
        margins(rows + r * INPUTS, count - r < BLOCK ? count - r : BLOCK, out + r);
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
