#include "actions/selftest/kernels/host.hpp"

#include <array>

namespace gpuward::selftest::kernels {
namespace {

struct KernelRow {
    const char* name;
    decltype(&fill_memory) run;
    Bits (*answer)(Bits seed, Bits place);
    double work_of_lane;
};

constexpr double lane_bytes = pairs_per_lane * sizeof(Pair);
constexpr double product_operations = (2.0 * 16 + 8) * double{product_depth};
constexpr double tile_operations = 2.0 * double{matrix_side} * double{matrix_side} * double{matrix_side};

const KernelRow& row_of(Kernel kernel) {
    static constexpr std::array<KernelRow, kernel_count> rows{{
        {"fill_memory", fill_memory, nullptr, lane_bytes},
        {"verify_memory", verify_memory, nullptr, lane_bytes},
        {"solve_integer", solve_integer, integer_answer, integer_steps * operations_per_integer_step},
        {"solve_fp32", solve_fp32, fp32_answer, product_operations},
        {"solve_fp64", solve_fp64, fp64_answer, product_operations},
        {"solve_matrix", solve_matrix, matrix_answer, tile_operations * double{products_per_lane}},
    }};
    return rows[static_cast<std::size_t>(kernel)];
}

} // namespace

const char* name_of(Kernel kernel) {
    return row_of(kernel).name;
}

void run_lane(const KernelCall& call, unsigned group, unsigned lane) {
    row_of(call.kernel)
        .run(pointer_to<Bits>(call.data), pointer_to<Tally>(call.tally), call.first, call.seed, call.form, group, lane);
}

void run_on_host(const KernelCall& call) {
    for (unsigned group = 0; group < call.groups; ++group) {
        for (unsigned lane = 0; lane < group_size; ++lane) run_lane(call, group, lane);
    }
}

std::vector<Bits> answers_for(Kernel kernel, Bits seed) {
    std::vector<Bits> answers(std::size_t{answer_rows} * group_size);
    for (std::size_t place = 0; place < answers.size(); ++place) answers[place] = row_of(kernel).answer(seed, place);
    return answers;
}

double work_of_group(Kernel kernel) {
    return row_of(kernel).work_of_lane * double{group_size};
}

const char* hip_source() {
    return
#include "dialect.h.inc"
#include "kernels.h.inc"
        ;
}

const char* general_ptx() {
    return
#include "kernels.ptx.inc"
        ;
}

const char* matrix_ptx() {
    return
#include "matrix.ptx.inc"
        ;
}

} // namespace gpuward::selftest::kernels
