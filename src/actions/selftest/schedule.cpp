#include "actions/selftest/schedule.hpp"

#include <algorithm>

namespace gpuward::selftest {
namespace {

constexpr Seconds longest_stress_step{2};
/// With more GPUs than this, their turns at the host's memory get shorter.
constexpr std::size_t usual_gpu_count = 8;

} // namespace

TestStep Stage::step(unsigned number) const {
    TestStep step = first_step;
    const bool alternates = step.trial == Trial::memory;
    // An odd stride takes a walking bit to each of its 64 places.
    step.seed += (alternates ? number / 2 : number) * 0x9e3779b97f4a7c15ULL;
    if (alternates) step.form |= number % 2 * kernels::inverted_form;
    return step;
}

Schedule make_schedule(Thoroughness level, std::uint64_t seed, Seconds measure_for, Seconds stress,
                       std::size_t gpu_count) {
    const bool is_full = level == Thoroughness::full;
    const unsigned repeats = is_full ? 10 : 1;
    // These are only for the time left. A simulated node does everything on a smaller scale.
    const Seconds usual_start = 6 * measure_for, usual_memory_pass = measure_for / 4;
    std::vector<Stage> stages{{.first_step = {TestStep::Action::open}, .expected_step = usual_start},
                              {.first_step = {TestStep::Action::prepare}, .expected_step = usual_start}};
    const auto add = [&](Trial trial, std::uint64_t form, Seconds budget, unsigned steps, TurnTaking turns) {
        stages.push_back({{TestStep::Action::run, trial, seed, form, budget},
                          steps,
                          turns,
                          budget > Seconds(0) ? budget : usual_memory_pass});
    };
    // All else rests on the memory, so it comes first.
    add(Trial::memory, kernels::address_form, Seconds(0), 2, TurnTaking::all);
    add(Trial::memory, kernels::walking_form, Seconds(0), is_full ? 2 * 64 : 4, TurnTaking::all);
    add(Trial::memory, kernels::random_form, Seconds(0), is_full ? 64 : 8, TurnTaking::all);
    add(Trial::memory, kernels::random_form, measure_for, repeats, TurnTaking::one_of_each_device);
    for (const Trial trial : {Trial::integer, Trial::fp32, Trial::fp64, Trial::matrix})
        add(trial, 0, measure_for, repeats, TurnTaking::all);
    const double turn =
        static_cast<double>(usual_gpu_count) / static_cast<double>(std::max(usual_gpu_count, gpu_count));
    for (const Trial trial : {Trial::to_gpu, Trial::from_gpu})
        add(trial, 0, measure_for * turn / 4, repeats, TurnTaking::one_at_a_time);
    const unsigned stress_steps = 1 + static_cast<unsigned>(stress / longest_stress_step);
    add(Trial::stress, 0, stress / stress_steps, stress_steps, TurnTaking::all);
    return {std::move(stages), {TestStep::Action::run, Trial::peer, seed, 0, measure_for * repeats / 10}};
}

} // namespace gpuward::selftest
