#include "slurm/scontrol.hpp"

#include <algorithm>
#include <array>

#include "base/host_list.hpp"
#include "base/text.hpp"
#include "os/child.hpp"

namespace gpuward::slurm {
namespace {

// Slurm kills a health check after 60 s, and ours calls scontrol twice to drain for a fault.
constexpr Seconds scontrol_time_limit{20};

constexpr std::array<std::string_view, 7> usual_slurm_folders{"/usr/bin",
                                                              "/usr/local/bin",
                                                              "/opt/slurm/bin",
                                                              "/opt/slurm/current/bin",
                                                              "/usr/local/slurm/bin",
                                                              "/cm/shared/apps/slurm/current/bin",
                                                              "/cm/local/apps/slurm/current/bin"};

/// Removes the " [root@2026-01-02T03:04:05]" that scontrol adds.
std::string_view without_stamp(std::string_view text) {
    const std::size_t stamp = text.rfind(" [");
    return text.ends_with(']') && stamp != std::string_view::npos && contains(text.substr(stamp), "@")
               ? text.substr(0, stamp)
               : text;
}

} // namespace

bool NodeState::has(std::string_view flag) const {
    return std::ranges::count(flags, flag) > 0;
}

Result<NodeState> parse_node_state(std::string_view text) {
    NodeState state;
    while (!text.empty()) {
        std::string_view value = trim(take_line(text));
        const std::string_view key = take_until(value, '=');
        if (key == "Reason" && state.reason.empty()) state.reason = without_stamp(value);
        if (key == "NodeName" && state.name.empty()) state.name = take_word(value);
        if (key == "Gres" && state.gres.empty() && value != "(null)") state.gres = value;
        if (key != "State" || !state.flags.empty()) continue;
        // Older versions mark a state with a sign, as in "DOWN*".
        for (const std::string_view flag : split(take_word(value), '+'))
            state.flags.emplace_back(flag.substr(0, flag.find_first_of("*~#%$@")));
    }
    if (state.flags.empty()) return fail("scontrol did not show the node's state");
    return state;
}

Result<std::vector<NodeState>> parse_node_states(std::string_view text) {
    std::vector<NodeState> states;
    while (!trim(text).empty()) {
        const std::string_view one = text.substr(0, text.find("\nNodeName=", 1));
        auto state = parse_node_state(one);
        if (!state) return pass_on(state);
        states.push_back(std::move(*state));
        text.remove_prefix(one.size());
    }
    return states;
}

std::optional<std::string> find_slurm_program(std::string_view name) {
    return os::find_program(name, usual_slurm_folders);
}

Result<std::string> Scontrol::run(std::vector<std::string> words) const {
    if (!is_host_name(node_) || equal_ignoring_case(node_, "all"))
        return fail("\"{}\" is not the name of one node", node_);
    const auto program = program_.empty() ? find_slurm_program("scontrol") : program_;
    if (!program) return fail("there is no scontrol, owned by root, in the usual folders; set slurm.scontrol");
    words.insert(words.begin(), *program);
    auto outcome = os::run_child({.command = std::move(words), .deadline = deadline_after(scontrol_time_limit)});
    if (!outcome) return pass_on(outcome);
    if (outcome->end == os::ChildOutcome::End::timed_out) return fail("scontrol did not answer");
    if (outcome->end == os::ChildOutcome::End::too_much_output) return fail("scontrol printed more than 64 MiB");
    if (!outcome->succeeded()) return fail("scontrol failed: {}", trim(outcome->errors + outcome->output));
    return std::move(outcome->output);
}

Result<NodeState> Scontrol::state() const {
    return run({"show", "node", node_}).and_then(parse_node_state);
}

Result<> Scontrol::drain(const std::string& reason) const {
    return run({"update", "nodename=" + node_, "state=drain", "reason=" + reason}).map([](const std::string&) {});
}

Result<std::vector<NodeState>> Scontrol::all_states() const {
    return run({"--all", "show", "nodes"}).and_then(parse_node_states);
}

/// A controller that has not heard from the node since it started lifts the drain, and then refuses the node's state.
/// slurmd runs the health hook before it registers, so that happens when both start, as after a loss of power.
Result<> Scontrol::lift_drain(const std::string& new_state) const {
    const auto updated = run({"update", "nodename=" + node_, "state=" + new_state});
    if (updated) return {};
    if (!contains(updated.error().message, "Invalid node state")) return pass_on(updated);
    const auto after = state();
    if (after && !after->has("DRAIN")) return {};
    return pass_on(updated);
}

Result<> Scontrol::undrain() const {
    return lift_drain("undrain");
}

Result<> Scontrol::resume() const {
    return lift_drain("resume");
}

Result<bool> Scontrol::is_job_alive(const std::string& job) const {
    if (!is_host_name(job)) return false;
    const auto shown = run({"show", "job", job});
    if (!shown) return contains(shown.error().message, "Invalid job id") ? Result<bool>(false) : pass_on(shown);
    for (std::string_view line : split_lines(*shown)) {
        const std::string_view first = take_word(line);
        if (first == "JobState=RUNNING" || first == "JobState=SUSPENDED" || first == "JobState=COMPLETING") return true;
    }
    return false;
}

Result<bool> Scontrol::shares_its_gpus(const std::string& job) const {
    if (!is_host_name(job)) return fail("SLURM_JOB_ID names no job");
    const auto shown = run({"show", "job", job});
    if (!shown) return pass_on(shown);
    return std::ranges::any_of(split_lines(*shown), [](std::string_view line) {
        // Slurm 23.02 writes gres:shard, and 23.11 gres/shard.
        return trim(line).starts_with("TresPer") &&
               std::ranges::any_of(std::array{"gres:shard", "gres/shard", "gres:mps", "gres/mps"},
                                   [&](const char* name) { return contains(line, name); });
    });
}

} // namespace gpuward::slurm
