#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/finding.hpp"

// What a self-test saw, before anything is made of it.
namespace gpuward {

/// One kind of work, with one speed.
enum class Trial : std::uint8_t { memory, integer, fp32, fp64, matrix, to_gpu, from_gpu, peer, stress };

struct TrialKind {
    Trial trial;
    std::string_view check, rule;
    std::string_view label; // "fp32 arithmetic"
    bool moves_bytes;       // its speed is in GB/s; otherwise it is in TOP/s
};

std::span<const TrialKind> trial_kinds();
const TrialKind& kind_of(Trial trial);
/// Null where the rule is not about a speed.
const TrialKind* find_trial(std::string_view check, std::string_view rule);
/// In JSON.
constexpr std::string_view speed_key(const TrialKind& kind) {
    return kind.moves_bytes ? "gb_per_s" : "top_per_s";
}
/// "1310 GB/s", "20.5 TOP/s".
std::string format_speed(const TrialKind& kind, double speed);

/// What the first launch or copy that went wrong found.
struct WrongData {
    Trial work = Trial::memory; // the stress is made of other trials
    std::uint64_t count = 0, checked = 0;
    std::uint64_t digest = 0; // equal where the same values were wrong in the same places
    // One of them: the number of its word or answer, and the compute unit that met it.
    std::uint64_t place = 0, expected = 0, found = 0;
    std::optional<std::uint64_t> unit{};
};

/// Why a trial did not come to its end.
struct TrialStop {
    enum class Kind : std::uint8_t { untested, crash, hang };

    Kind kind = Kind::untested;
    std::string message{};
    std::string action{};

    bool operator==(const TrialStop&) const = default;
};

struct TrialResult {
    Trial trial = Trial::memory;
    int gpu = 0;
    std::optional<int> peer{}; // to which `gpu` copied
    std::string setup{};       // equal for results that should be equally fast

    bool is_done = false;
    std::string left_out{}; // why it does not apply
    std::optional<WrongData> wrong{};
    std::optional<TrialStop> stop{};

    std::optional<double> speed{}, earlier_speed{};
    std::uint64_t bytes = 0, free_bytes = 0;
    unsigned steps = 0;
    unsigned units = 0;
    std::optional<unsigned> units_seen{}; // unknown on a chip whose units cannot be told apart

    bool has_passed() const { return is_done && !wrong && !stop; }
};

struct SelftestRun {
    std::string level;
    std::uint64_t seed = 0;
    Seconds stress{0};
    std::vector<TrialResult> results{};
    std::vector<Finding> watched{}; // what the other checks found meanwhile, under their own names

    /// The other results of the same work on the same kind of GPU.
    std::vector<const TrialResult*> twins_of(const TrialResult& result) const;
};

/// A board's last verdict in one check of the self-test.
struct SelftestRecord {
    std::string check{};
    WallTime time{};
    Verdict verdict = Verdict::pass;
    std::string rule{}, message{};

    /// Wrong data may be rare, so a later pass does not undo it. Only an acknowledgement does.
    bool stands() const { return verdict == Verdict::fail && (rule == "data" || rule == "crash" || rule == "hang"); }
};

} // namespace gpuward
