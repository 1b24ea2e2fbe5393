// The kernels of `gpuward selftest`, for every target. The text of dialect.h goes before this.
// After a change, run `./dev ptx`.
#ifndef GPUWARD_KERNELS_H
#define GPUWARD_KERNELS_H

enum { witness_limit = 16 };

struct Witness {
    Bits place; // the number of the word, or of the answer
    Bits expected, found;
    Bits unit;
};

// What launches have found. It starts as zeros.
struct Tally {
    Bits wrong;
    Bits digest; // of all wrong values and their places, in whatever order they were met
    Bits witness_count;
    struct Witness witnesses[witness_limit];
    Bits groups_on_unit[unit_limit]; // so that a launch that did nothing cannot pass
};

// What one lane has found. It goes to the tally at the end, so that a broken GPU does not drown in atomics.
struct Notes {
    Bits wrong, digest;
    Bits place, expected, found;
};

FUNCTION Bits scrambled(Bits number) {
    number *= 0x9e3779b97f4a7c15UL;
    number = (number ^ number >> 32) * 0xd6e8feb86659fd93UL;
    return number ^ number >> 29;
}

FUNCTION void compare(struct Notes* notes, Bits place, Bits expected, Bits found) {
    if (found == expected) return;
    if (notes->wrong++ == 0) notes->place = place, notes->expected = expected, notes->found = found;
    notes->digest += scrambled(scrambled(place + 1) ^ found);
}

FUNCTION void hand_in(GLOBAL struct Tally* tally, const struct Notes* notes, unsigned group, unsigned lane) {
    if (lane == 0) (void)ADD_ATOMICALLY(&tally->groups_on_unit[own_unit(group)], 1UL);
    if (notes->wrong == 0) return;
    (void)ADD_ATOMICALLY(&tally->wrong, notes->wrong);
    (void)ADD_ATOMICALLY(&tally->digest, notes->digest);
    const Bits slot = ADD_ATOMICALLY(&tally->witness_count, 1UL);
    if (slot >= witness_limit) return;
    const struct Witness witness = {notes->place, notes->expected, notes->found, own_unit(group)};
    tally->witnesses[slot] = witness;
}

// Memory. Each group has one tile. `first` is the number of the word at `data`, counted over all that is tested.

enum { address_form = 0, walking_form = 2, random_form = 4, inverted_form = 1 };
enum { pairs_per_lane = 32, tile_words = 2 * pairs_per_lane * group_size };

// Sixteen bytes to an access is what lets a GPU reach its memory's bandwidth.
struct __attribute__((aligned(16))) Pair {
    Bits low, high;
};

FUNCTION Bits pattern_word(Bits word, Bits seed, Bits form) {
    const Bits plain = form >= random_form    ? scrambled(word + seed)
                       : form >= walking_form ? 1UL << (word + seed) % 64
                                              : 8 * word;
    return form & inverted_form ? ~plain : plain;
}

enum { answer_rows = 16 };

#ifndef ONLY_MATRIX_UNITS

KERNEL(fill_memory) {
    const struct Notes nothing = {0, 0, 0, 0, 0};
    const Bits start = (Bits)GROUP * (tile_words / 2) + LANE;
    for (Bits pair = start; pair < start + tile_words / 2; pair += group_size) {
        const Bits word = first + 2 * pair;
        const struct Pair value = {pattern_word(word, seed, form), pattern_word(word + 1, seed, form)};
        ((GLOBAL struct Pair*)data)[pair] = value;
    }
    hand_in(tally, &nothing, GROUP, LANE);
}

KERNEL(verify_memory) {
    enum { loads_in_flight = 4 };
    struct Notes notes = {0, 0, 0, 0, 0};
    const Bits start = (Bits)GROUP * (tile_words / 2) + LANE;
    for (unsigned step = 0; step < pairs_per_lane; step += loads_in_flight) {
        struct Pair found[loads_in_flight];
        UNROLLED
        for (unsigned at = 0; at < loads_in_flight; ++at)
            found[at] = ((GLOBAL struct Pair*)data)[start + (step + at) * group_size];
        UNROLLED
        for (unsigned at = 0; at < loads_in_flight; ++at) {
            const Bits word = first + 2 * (start + (step + at) * group_size);
            compare(&notes, word, pattern_word(word, seed, form), found[at].low);
            compare(&notes, word + 1, pattern_word(word + 1, seed, form), found[at].high);
        }
    }
    hand_in(tally, &notes, GROUP, LANE);
}

#endif

// Arithmetic. `data` holds `answer_rows` rows of `group_size` answers, which the CPU has worked out. In each round a
// group solves one row's problems, starting at row `first`.

enum { integer_steps = 64, operations_per_integer_step = 8, product_depth = 64 };

FUNCTION Bits problem_of(Bits seed, Bits place) {
    return scrambled(scrambled(seed) + place);
}

// Each step can be undone, so that a wrong bit anywhere changes the answer.
FUNCTION Bits integer_answer(Bits seed, Bits place) {
    const Bits problem = problem_of(seed, place);
    unsigned left = (unsigned)problem, right = (unsigned)(problem >> 32);
    for (unsigned step = 0; step < integer_steps; ++step) {
        const Bits wide = (Bits)left * (left >> 3 | 0x80000001U);
        const unsigned mixed = right + ((unsigned)wide ^ (unsigned)(wide >> 32));
        right = left << 7 | left >> 25;
        left = mixed + step;
    }
    return (Bits)right << 32 | left;
}

// From -2^(bits-1) up to just below 2^(bits-1).
FUNCTION int small_number(Bits* random, unsigned bits) {
    const int number = (int)((unsigned)*random % (1U << bits)) - (1 << (bits - 1));
    *random = *random >> 7 | *random << 57;
    return number;
}

// The product of a 4 x 64 and a 64 x 4 matrix of whole numbers, which are as wide as leaves every sum exact. So the
// answer depends neither on rounding nor on whether multiplying and adding are fused.
#define DEFINE_PRODUCT(name, Real, Whole, bits)                                                                \
    FUNCTION Bits name(Bits seed, Bits place) {                                                                \
        Bits random = problem_of(seed, place), answer = 0;                                                     \
        Real factors[8], steps[8], sums[16];                                                                   \
        UNROLLED                                                                                               \
        for (unsigned at = 0; at < 8; ++at)                                                                    \
            factors[at] = (Real)small_number(&random, bits), steps[at] = (Real)(small_number(&random, 2) | 1); \
        UNROLLED                                                                                               \
        for (unsigned at = 0; at < 16; ++at) sums[at] = 0;                                                     \
        for (unsigned depth = 0; depth < product_depth; ++depth) {                                             \
            UNROLLED                                                                                           \
            for (unsigned at = 0; at < 16; ++at) sums[at] += factors[at / 4] * factors[4 + at % 4];            \
            UNROLLED                                                                                           \
            for (unsigned at = 0; at < 8; ++at) factors[at] += steps[at];                                      \
        }                                                                                                      \
        UNROLLED                                                                                               \
        for (unsigned at = 0; at < 16; ++at) {                                                                 \
            const union {                                                                                      \
                Real real;                                                                                     \
                Whole whole;                                                                                   \
            } sum = {sums[at]};                                                                                \
            answer = (answer << 11 | answer >> 53) + sum.whole;                                                \
        }                                                                                                      \
        return answer;                                                                                         \
    }

DEFINE_PRODUCT(fp32_answer, float, unsigned, 9)
DEFINE_PRODUCT(fp64_answer, double, Bits, 23)

#define SOLVE_EACH_ROUND(answer)                                                      \
    struct Notes notes = {0, 0, 0, 0, 0};                                             \
    for (Bits round = 0; round < form; ++round) {                                     \
        const Bits place = (first + GROUP + round) % answer_rows * group_size + LANE; \
        compare(&notes, place, data[place], answer(seed, place));                     \
    }                                                                                 \
    hand_in(tally, &notes, GROUP, LANE)

#ifndef ONLY_MATRIX_UNITS

KERNEL(solve_integer) {
    SOLVE_EACH_ROUND(integer_answer);
}

KERNEL(solve_fp32) {
    SOLVE_EACH_ROUND(fp32_answer);
}

KERNEL(solve_fp64) {
    SOLVE_EACH_ROUND(fp64_answer);
}

#endif

// The matrix units. A row of answers is the product of two 16 x 16 matrices. Each wave adds it up four times for each
// of its lanes, so that a group does the same work whatever the size of a wave.

enum { matrix_side = 16, products_per_lane = 4 };

// Sixteen entries of four bits: a row of the left matrix, or from `matrix_side` on a column of the right one.
FUNCTION Bits matrix_line(Bits seed, Bits row_of_answers, unsigned line) {
    return problem_of(seed, row_of_answers * group_size + line);
}

FUNCTION int matrix_entry(Bits line, unsigned at) {
    return 2 * (int)(line >> 4 * at & 15) - 15;
}

// As a signed number.
FUNCTION Bits matrix_answer(Bits seed, Bits place) {
    const Bits left = matrix_line(seed, place / group_size, place % group_size / matrix_side);
    const Bits right = matrix_line(seed, place / group_size, matrix_side + place % matrix_side);
    long sum = 0;
    UNROLLED
    for (unsigned at = 0; at < matrix_side; ++at) sum += matrix_entry(left, at) * matrix_entry(right, at);
    return (Bits)sum;
}

FUNCTION Bits bits_of_float(float number) {
    const union {
        float real;
        unsigned whole;
    } both = {number + 0.0F}; // adding zero takes the sign from a zero
    return both.whole;
}

FUNCTION void compare_sum(struct Notes* notes, GLOBAL Bits* answers, Bits place, int products, float sum) {
    compare(notes, place, bits_of_float((float)((int)answers[place] * products)), bits_of_float(sum));
}

#if defined(IS_CDNA)
#define HAS_MATRIX_UNITS

FUNCTION void multiply_row(struct Notes* notes, Bits* answers, Bits seed, Bits row, unsigned lane) {
    typedef _Float16 Halves __attribute__((ext_vector_type(4)));
    typedef float Floats __attribute__((ext_vector_type(4)));
    enum { products = 64 * products_per_lane };
    const unsigned line = lane % 16, quarter = lane % 64 / 16;
    const Bits left_line = matrix_line(seed, row, line), right_line = matrix_line(seed, row, matrix_side + line);
    Halves left, right;
    UNROLLED
    for (unsigned at = 0; at < 4; ++at) {
        left[at] = (_Float16)matrix_entry(left_line, 4 * quarter + at);
        right[at] = (_Float16)matrix_entry(right_line, 4 * quarter + at);
    }
    Floats sums = 0;
    for (int done = 0; done < products; ++done)
        sums = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sums, 0, 0, 0);
    UNROLLED
    for (unsigned at = 0; at < 4; ++at)
        compare_sum(notes, answers, row * group_size + (4 * quarter + at) * matrix_side + line, products, sums[at]);
}

#elif defined(IS_RDNA3) || defined(IS_RDNA4)
#define HAS_MATRIX_UNITS

// With 8-bit integers, because RDNA 3's floating-point units are inexact even for small whole numbers.
FUNCTION void multiply_row(struct Notes* notes, Bits* answers, Bits seed, Bits row, unsigned lane) {
    enum { products = 32 * products_per_lane };
    const unsigned line = lane % 16, half = lane % 32 / 16;
#ifdef IS_RDNA3
#define MULTIPLY_AND_ADD __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32
    enum { entries = 16, row_step = 2 };
    const unsigned first_entry = 0, first_row = half;
#else
#define MULTIPLY_AND_ADD __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12
    enum { entries = 8, row_step = 1 };
    const unsigned first_entry = 8 * half, first_row = 8 * half;
#endif
    typedef int PackedBytes __attribute__((ext_vector_type(entries / 4)));
    typedef int Integers __attribute__((ext_vector_type(8)));
    const Bits left_line = matrix_line(seed, row, line), right_line = matrix_line(seed, row, matrix_side + line);
    PackedBytes left = 0, right = 0;
    UNROLLED
    for (unsigned at = 0; at < entries; ++at) {
        left[at / 4] |= (int)((matrix_entry(left_line, first_entry + at) & 255U) << at % 4 * 8);
        right[at / 4] |= (int)((matrix_entry(right_line, first_entry + at) & 255U) << at % 4 * 8);
    }
    Integers sums = 0;
    for (int done = 0; done < products; ++done) sums = MULTIPLY_AND_ADD(true, left, true, right, sums, false);
    UNROLLED
    for (unsigned at = 0; at < 8; ++at) {
        const Bits place = row * group_size + (first_row + row_step * at) * matrix_side + line;
        compare_sum(notes, answers, place, products, (float)sums[at]);
    }
}

#elif defined(__NVPTX__) && defined(ONLY_MATRIX_UNITS)
#define HAS_MATRIX_UNITS

FUNCTION unsigned two_halves(Bits line, unsigned at) {
    unsigned packed;
    asm("{ .reg .f16 low, high; cvt.rn.f16.s32 low, %1; cvt.rn.f16.s32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(packed)
        : "r"(matrix_entry(line, at)), "r"(matrix_entry(line, at + 1)));
    return packed;
}

// The one shape that every card since Turing has is 16 x 8 x 8, so a product takes four instructions.
FUNCTION void multiply_row(struct Notes* notes, Bits* answers, Bits seed, Bits row, unsigned lane) {
    enum { products = 32 * products_per_lane };
    const unsigned line = lane % 32 / 4, pair = lane % 4 * 2;
    unsigned left[2][2], right[2][2]; // by the half of the lines, then the half of each line
    UNROLLED
    for (unsigned at = 0; at < 4; ++at) {
        left[at / 2][at % 2] = two_halves(matrix_line(seed, row, at / 2 * 8 + line), at % 2 * 8 + pair);
        right[at / 2][at % 2] = two_halves(matrix_line(seed, row, matrix_side + at / 2 * 8 + line), at % 2 * 8 + pair);
    }
    float sums[2][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}}; // by the half of the columns
#pragma nounroll
    for (int done = 0; done < products; ++done) {
        UNROLLED
        for (unsigned at = 0; at < 4; ++at) {
            float* sum = sums[at % 2];
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                         : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                         : "r"(left[0][at / 2]), "r"(left[1][at / 2]), "r"(right[at % 2][at / 2]));
        }
    }
    UNROLLED
    for (unsigned at = 0; at < 8; ++at) {
        const Bits place = row * group_size + (at % 4 / 2 * 8 + line) * matrix_side + at / 4 * 8 + pair + at % 2;
        compare_sum(notes, answers, place, products, sums[at / 4][at % 4]);
    }
}

#elif !defined(__AMDGCN__) && !defined(__NVPTX__)
#define HAS_MATRIX_UNITS

// A CPU stands in for matrix units.
FUNCTION void multiply_row(struct Notes* notes, GLOBAL Bits* answers, Bits seed, Bits row, unsigned lane) {
    const Bits place = row * group_size + lane;
    compare_sum(notes, answers, place, 1, (float)(int)matrix_answer(seed, place));
}

#endif

#ifdef HAS_MATRIX_UNITS

KERNEL(solve_matrix) {
    struct Notes notes = {0, 0, 0, 0, 0};
    for (Bits round = 0; round < form; ++round)
        multiply_row(&notes, data, seed, (first + GROUP + round) % answer_rows, LANE);
    hand_in(tally, &notes, GROUP, LANE);
}

#endif
#endif
