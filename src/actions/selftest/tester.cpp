#include "actions/selftest/tester.hpp"

#include <algorithm>
#include <numeric>

namespace gpuward::selftest {
namespace {

using kernels::Bits;
using kernels::Kernel;
using kernels::Tally;

constexpr std::uint64_t tile_bytes = kernels::tile_words * sizeof(Bits);
constexpr std::size_t answer_bytes = std::size_t{kernels::answer_rows} * kernels::group_size * sizeof(Bits);
/// Short launches suit a card that drives a screen, and a fragmented memory still has room for these.
constexpr std::uint64_t largest_block = GiB;
constexpr std::uint64_t host_copy_bytes = 64 * MiB;
constexpr unsigned groups_per_unit = 8;
constexpr Seconds longest_launch{0.05};
constexpr Bits most_rounds = 1U << 20;

Kernel kernel_for(Trial trial) {
    if (trial == Trial::integer) return Kernel::integer;
    if (trial == Trial::fp32) return Kernel::fp32;
    return trial == Trial::fp64 ? Kernel::fp64 : Kernel::matrix;
}

/// The runtime and a display need some for themselves. Twins with slightly different amounts free test the same.
std::uint64_t bytes_to_test(std::uint64_t free) {
    const std::uint64_t usable = free - std::min(free / 8, std::max(512 * MiB, free / 100));
    return usable - usable % (usable > largest_block ? 64 * MiB : tile_bytes);
}

void note_speed(TrialResult& result, const TrialKind& kind, double work, Seconds time) {
    if (time <= Seconds(0)) return;
    result.speed = std::max(result.speed.value_or(0), work / time.count() / (kind.moves_bytes ? 1e9 : 1e12));
}

std::optional<WrongData> wrong_data_in(const Tally& tally, Trial work, std::uint64_t checked) {
    if (tally.wrong == 0) return std::nullopt;
    const auto witnesses =
        std::span(tally.witnesses).first(std::clamp<Bits>(tally.witness_count, 1, kernels::witness_limit));
    const kernels::Witness& first = *std::ranges::min_element(witnesses, {}, &kernels::Witness::place);
    WrongData wrong{work, tally.wrong, checked, tally.digest, first.place, first.expected, first.found};
    if (first.unit != kernels::unnamed_unit) wrong.unit = first.unit;
    return wrong;
}

/// Fills or verifies the host's own memory with the random pattern.
std::optional<WrongData> run_on_host_memory(Kernel kernel, void* memory, std::uint64_t bytes, Bits seed) {
    const auto tally = std::make_unique<Tally>();
    kernels::run_on_host({kernel, static_cast<unsigned>(bytes / tile_bytes), address_of(memory),
                          address_of(tally.get()), 0, seed, kernels::random_form});
    return wrong_data_in(*tally, Trial::from_gpu, bytes / sizeof(Bits));
}

} // namespace

void Tester::repeat(const TrialResult& result, Seconds budget, const std::function<void()>& work) const {
    const Deadline end = deadline_after(budget);
    for (bool is_first = true; goes_on(result) && (is_first || Clock::now() < end); is_first = false) work();
}

Seconds Tester::time_of(const std::function<void()>& work) {
    runtime_.finish();
    const Seconds start = runtime_.clock();
    work();
    runtime_.finish();
    return runtime_.clock() - start;
}

void Tester::launch(Kernel kernel, unsigned groups, Address data, Bits first, Bits seed, Bits form) {
    runtime_.launch({kernel, groups, data, tally_, first, seed, form});
    groups_launched_ += groups;
}

void Tester::launch_on(Kernel kernel, std::span<const MemoryBlock> blocks, Bits seed, Bits form) {
    for (Bits first = 0; const MemoryBlock& block : blocks) {
        launch(kernel, block.bytes / tile_bytes, block.address, first, seed, form);
        first += block.bytes / sizeof(Bits);
    }
}

std::optional<WrongData> Tester::collect(Trial work, std::uint64_t checked) {
    static const Tally empty{};
    const auto tally = std::make_unique<Tally>();
    runtime_.finish();
    runtime_.copy_from_gpu(tally.get(), tally_, sizeof(Tally));
    runtime_.copy_to_gpu(tally_, &empty, sizeof(Tally));
    const std::uint64_t launched = std::exchange(groups_launched_, 0);
    if (runtime_.trouble()) return std::nullopt;
    const Bits ran = std::accumulate(std::begin(tally->groups_on_unit), std::end(tally->groups_on_unit), Bits{0});
    if (ran != launched && tally->wrong == 0) {
        runtime_.doubt(fmt::format("{} of {} groups of work reported", ran, launched));
    }
    for (unsigned unit = 0; unit < kernels::unnamed_unit; ++unit) {
        if (tally->groups_on_unit[unit] != 0) units_seen_.insert(unit);
    }
    return wrong_data_in(*tally, work, checked);
}

void Tester::expect_planted(const std::optional<WrongData>& found, Bits place) {
    if (!found || found->place != place) runtime_.doubt("it did not notice an error that it planted");
}

void Tester::take_memory(TrialResult& result) {
    result.free_bytes = opened_.free_bytes;
    const std::uint64_t wanted = bytes_to_test(std::min(opened_.free_bytes, memory_limit_));
    for (std::uint64_t size = largest_block; result.bytes < wanted && size >= tile_bytes && !runtime_.trouble();) {
        size = std::min(size, wanted - result.bytes);
        if (const auto address = runtime_.allocate(size)) {
            blocks_.push_back({*address, size});
            result.bytes += size;
        } else {
            // Squeezing out the last scraps would leave the runtime none.
            size = size > wanted / 64 ? size / 2 / tile_bytes * tile_bytes : 0;
        }
    }
    if (result.bytes > wanted / 2) return;
    runtime_.give_up({.message = fmt::format("not tested: only {} of its memory could be had, of {} that are free",
                                             format_bytes(result.bytes), format_bytes(opened_.free_bytes)),
                      .action = "See with gpuward ps whether something else has started on it."});
}

void Tester::prove_memory_verifier(TrialResult& result) {
    constexpr Bits place = kernels::tile_words - 7;
    const MemoryBlock tile[] = {buffer(tile_bytes)};
    launch_on(Kernel::fill, tile, 0, kernels::random_form);
    launch_on(Kernel::verify, tile, 0, kernels::random_form);
    result.wrong = collect(Trial::memory, kernels::tile_words);
    if (!goes_on(result)) return;
    const Bits planted = kernels::pattern_word(place, 0, kernels::random_form) ^ Bits { 1 } << 41;
    runtime_.copy_to_gpu(tile->address + place * sizeof(Bits), &planted, sizeof planted);
    launch_on(Kernel::verify, tile, 0, kernels::random_form);
    expect_planted(collect(Trial::memory, kernels::tile_words), place);
}

Tester::MemoryBlock Tester::buffer(std::uint64_t most_bytes) const {
    return {blocks_.front().address, std::min(blocks_.front().bytes, most_bytes)};
}

void Tester::prepare(TrialResult& result) {
    runtime_.select(gpu_);
    const auto tally = runtime_.allocate(sizeof(Tally)), answers = runtime_.allocate(answer_bytes);
    if (!tally || !answers) return runtime_.give_up({.message = "not tested: it has no free memory"});
    tally_ = *tally, answers_ = *answers;
    runtime_.copy_to_gpu(tally_, std::make_unique<Tally>().get(), sizeof(Tally));
    take_memory(result);
    if (goes_on(result)) prove_memory_verifier(result);
}

void Tester::test_memory(TrialResult& result, Bits seed, Bits form, Seconds budget) {
    std::uint64_t bytes = 0;
    for (const MemoryBlock& block : blocks_) bytes += block.bytes;
    repeat(result, budget, [&] {
        // All is written before any is read, so that no cache can answer for the memory.
        const Seconds time = time_of([&] {
            launch_on(Kernel::fill, blocks_, seed, form);
            launch_on(Kernel::verify, blocks_, seed, form);
        });
        result.wrong = collect(Trial::memory, bytes / sizeof(Bits));
        if (result.trial == Trial::memory && budget > Seconds(0))
            note_speed(result, kind_of(Trial::memory), 2.0 * static_cast<double>(bytes), time);
    });
}

void Tester::solve(TrialResult& result, Trial trial, Bits seed, Seconds budget) {
    if (trial == Trial::matrix && !opened_.why_no_matrix_units.empty()) {
        result.left_out = opened_.why_no_matrix_units;
        return;
    }
    const Kernel kernel = kernel_for(trial);
    const std::vector<Bits> answers = kernels::answers_for(kernel, seed);
    runtime_.copy_to_gpu(answers_, answers.data(), answer_bytes);
    units_seen_.clear();
    const unsigned groups = opened_.units * groups_per_unit;
    Bits rounds = 1, first_row = 0;
    repeat(result, budget, [&] {
        const Deadline long_enough = deadline_after(std::min(longest_launch, budget / 4) / 2);
        const Seconds time = time_of([&] { launch(kernel, groups, answers_, first_row++, seed, rounds); });
        note_speed(result, kind_of(trial), kernels::work_of_group(kernel) * groups * static_cast<double>(rounds), time);
        result.wrong = collect(trial, Bits{groups} * kernels::group_size * rounds);
        if (Clock::now() < long_enough && rounds < most_rounds) rounds *= 2;
    });
    result.units = opened_.units;
    if (!units_seen_.empty()) result.units_seen = units_seen_.size();
    if (result.wrong) wrong_arithmetic_.insert(trial);
    if (!goes_on(result)) return;

    const Bits place = seed % answers.size(), planted = answers[place] ^ 1;
    runtime_.copy_to_gpu(answers_ + place * sizeof(Bits), &planted, sizeof planted);
    launch(kernel, 1, answers_, place / kernels::group_size, seed, 1);
    expect_planted(collect(trial, kernels::group_size), place);
}

void Tester::copy_with_host(TrialResult& result, Bits seed, Seconds budget) {
    const MemoryBlock own[] = {buffer(host_copy_bytes)};
    const std::uint64_t bytes = own->bytes;
    const std::shared_ptr<void> pinned = runtime_.allocate_pinned(bytes);
    const auto time_copy = [&](const std::function<void()>& copy) {
        note_speed(result, kind_of(result.trial), static_cast<double>(bytes), time_of(copy));
    };
    // Each side starts with other data, so that a copy that does nothing shows.
    const auto copy_once = [&] {
        ++seed;
        const bool is_to_gpu = result.trial == Trial::to_gpu;
        launch_on(Kernel::fill, own, seed, kernels::random_form | (is_to_gpu ? kernels::inverted_form : 0));
        run_on_host_memory(Kernel::fill, pinned.get(), bytes, is_to_gpu ? seed : ~seed);
        if (is_to_gpu) {
            time_copy([&] { runtime_.copy_to_gpu(own->address, pinned.get(), bytes); });
            launch_on(Kernel::verify, own, seed, kernels::random_form);
            result.wrong = collect(Trial::to_gpu, bytes / sizeof(Bits));
            return;
        }
        time_copy([&] { runtime_.copy_from_gpu(pinned.get(), own->address, bytes); });
        if (!runtime_.trouble()) result.wrong = run_on_host_memory(Kernel::verify, pinned.get(), bytes, seed);
    };
    // The first copy wakes the link, so there is always a second.
    repeat(result, Seconds(0), copy_once);
    repeat(result, budget, copy_once);
    if (!goes_on(result) || result.trial != Trial::from_gpu) return;
    constexpr Bits place = 5;
    static_cast<Bits*>(pinned.get())[place] ^= 1;
    expect_planted(run_on_host_memory(Kernel::verify, pinned.get(), tile_bytes, seed), place);
}

void Tester::copy_to(Tester& peer, TrialResult& result, Bits seed, Seconds budget) {
    runtime_.select(gpu_);
    if (!runtime_.reach(peer.gpu_)) {
        result.stop = {.message = "not tested: the runtime gives no direct access between these linked GPUs",
                       .action = "Look at the IOMMU's settings, and at whether a container keeps them apart."};
        return;
    }
    const MemoryBlock from[] = {buffer(peer.blocks_.front().bytes)}, to[] = {peer.buffer(from->bytes)};
    const auto copy_once = [&] {
        ++seed;
        runtime_.select(peer.gpu_);
        peer.launch_on(Kernel::fill, to, seed, kernels::random_form | kernels::inverted_form);
        runtime_.finish();
        runtime_.select(gpu_);
        launch_on(Kernel::fill, from, seed, kernels::random_form);
        const Seconds time = time_of([&] {
            runtime_.copy_to_peer(peer.gpu_, to->address, from->address, from->bytes);
            runtime_.finish();
            runtime_.select(peer.gpu_);
        });
        note_speed(result, kind_of(Trial::peer), static_cast<double>(from->bytes), time);
        peer.launch_on(Kernel::verify, to, seed, kernels::random_form);
        result.wrong = peer.collect(Trial::peer, to->bytes / sizeof(Bits));
    };
    repeat(result, Seconds(0), copy_once);
    repeat(result, budget, copy_once);
}

void Tester::stress(TrialResult& result, Bits seed, Seconds budget) {
    std::vector<Trial> trials{Trial::matrix, Trial::fp32, Trial::fp64, Trial::integer};
    if (!opened_.why_no_matrix_units.empty()) std::erase(trials, Trial::matrix);
    const Trial heaviest = trials.front();
    for (const Trial trial : trials) {
        if (wrong_arithmetic_.contains(trial) || !goes_on(result)) continue;
        TrialResult part{trial};
        solve(part, trial, seed, budget * (trial == heaviest ? 1.0 - 0.1 * static_cast<double>(trials.size()) : 0.1));
        result.wrong = part.wrong;
        if (trial == heaviest) result.speed = part.speed;
    }
    test_memory(result, seed, kernels::random_form, budget * 0.1);
}

} // namespace gpuward::selftest
