#include "actions/pin/outlook.hpp"

#include <algorithm>

#include "actions/pin/tenants.hpp"

namespace gpuward::pin {
namespace {

Want want_of(const sources::RunNote& note, const std::vector<std::string>& gpu_ids) {
    Want want{{}, note.count, note.memory_bytes, note.share};
    for (int gpu = 0; gpu < std::ssize(gpu_ids); ++gpu) {
        if (sources::gpu_words_include(note.gpu_words, gpu_ids[gpu])) want.candidates.push_back(gpu);
    }
    return want;
}

/// Leaves the candidates for which it competes with us. One inside a lease and one outside do not compete for its
/// GPUs. Nor does a waiter compete for a GPU that has long looked unfit to it, even if it looks fit to us.
std::optional<Want> as_rival(Want want, const Waiter& waiter, const BoardView& view, const NodeWatch& node) {
    const std::size_t needed = want.needed();
    const auto drop = [&](auto is_out) { std::erase_if(want.candidates, is_out); };
    if (waiter.note.outermost != view.family) {
        for (const sources::LeaseHolder& holder : view.holders) {
            if (holder.slot() == view.family || holder.slot() == waiter.note.outermost)
                drop([&](int gpu) { return std::ranges::count(holder.gpus, gpu) > 0; });
        }
    }
    for (const sources::Sighting& sighting : view.sightings) {
        if (!want.count || !sighting.is_unfit || sighting.circle != waiter.ticket.circle ||
            Seconds(sources::seconds_since(sighting.since)) <= least_long_life)
            continue;
        drop([&](int gpu) {
            return !node.offers()[gpu].unfit && sources::Sighting::hash_of(node.gpu_ids()[gpu]) == sighting.gpu_hash;
        });
    }
    return want.candidates.size() >= std::max<std::size_t>(needed, 1) ? std::optional(std::move(want)) : std::nullopt;
}

} // namespace

Outlook work_out(const NodeWatch& node, LeaseClient& leases, BoardView view,
                 const std::function<void(const QueueStep&)>& visit) {
    Outlook outlook{std::move(view), node.offers()};
    if (outlook.board.holders.empty() && outlook.board.waiters.empty() && outlook.board.being_leased.empty())
        return outlook;
    add_tenants(outlook.offers, node.snapshot(), outlook.board, leases.processes());
    std::size_t place = 0;
    for (Waiter& waiter : outlook.board.waiters) {
        const Want want = want_of(waiter.note, node.gpu_ids());
        QueueStep step{++place, waiter, want, outlook, std::nullopt};
        if (const auto rival = as_rival(want, waiter, outlook.board, node)) {
            const Seconds waited(sources::seconds_since(waiter.note.since));
            step.turn = plan_turn(*rival, waited, node.snapshot(), outlook.offers);
            if (!step.turn->gpus.empty() && !waiter.is_stopped) waiter.is_stopped = leases.is_stopped(waiter.ticket);
            step.is_stopped = waiter.is_stopped.value_or(false);
        }
        if (visit) visit(step);
        if (step.turn && !step.is_stopped) apply_turn(*step.turn, want, place, outlook.offers);
    }
    return outlook;
}

sources::QueueCircle circle_of(const NodeWatch& node, const BoardView& view) {
    const Snapshot& snapshot = node.snapshot();
    const os::Folder machine = os::Folder::machine();
    std::string sight = fmt::format("{} {} {} {} {}", machine.read_link("proc/self/ns/net").value_or(""),
                                    machine.read_link("proc/self/ns/pid").value_or(""), node.settings().file,
                                    snapshot.read_as_root, snapshot.kernel_log.missing.has_value());
    for (const Gpu& gpu : snapshot.gpus) sight += gpu.id() + (gpu.state == GpuState::denied ? "- " : " ");
    for (std::size_t at = 0; at < view.holders.size(); ++at) {
        if (view.encloses_us[at]) sight += fmt::format(" {}", view.holders[at].key);
    }
    return sources::mark_hash(sight) % (1U << sources::queue_circle_bits);
}

} // namespace gpuward::pin
