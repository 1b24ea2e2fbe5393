#include "actions/pin/queue_listing.hpp"

#include "actions/pin/obstacles.hpp"
#include "render/status_json.hpp"
#include "render/table.hpp"

namespace gpuward::pin {
namespace {

std::string reason_for_waiting(const QueueStep& step, BriefObstacles& obstacles) {
    if (!step.turn && step.waiter.note.outermost) return "its turn within the lease that it runs in";
    if (!step.turn && step.outlook.board.family) return "GPUs of the lease that this command runs in";
    if (!step.turn) return "GPUs that it sees differently from here";
    if (step.turn->kind == Turn::Kind::starts) return "nothing: it is about to start";
    std::string text = obstacles.text(step.want, step.outlook);
    const bool holds_any_back = !usable_gpus(step.want, step.outlook.offers).empty();
    if (!holds_any_back) return text;
    return text + (step.turn->kind == Turn::Kind::keeps ? "; free ones are kept for it" : "; others may go first");
}

std::vector<render::Cell> owner_cells(render::Cell first, const RunOwner& owner) {
    return {std::move(first), owner.user.value_or("?"), owner.pid ? std::to_string(*owner.pid) : "?"};
}

std::string leases_table(const std::vector<Lease>& leases, const Display& display) {
    render::Table table({{"GPU", true}, {"USER", false, 8}, {"PID", true}, {"NAME"}, {"HELD", true}, {"LEASE"}});
    for (const Lease& lease : leases) {
        auto cells = owner_cells({format_number_list(lease.gpus), render::Tone::heading}, lease);
        cells.insert(cells.end(),
                     {lease.name.value_or("?"), lease.age_s ? format_duration(Seconds(*lease.age_s)) : "?",
                      std::string(lease.nested ? "nested, " : "") + (lease.shared ? "shared" : "exclusive") +
                          (lease.promised_bytes ? ", " + format_bytes(*lease.promised_bytes) + " promised" : "")});
        table.add_row(std::move(cells));
    }
    return table.empty() ? "No GPU is leased.\n" : table.text(display);
}

std::string waiters_table(const std::vector<ListedWaiter>& waiters, const Display& display) {
    render::Table table(
        {{"PLACE", true}, {"USER", false, 8}, {"PID", true}, {"WAITED", true}, {"REQUEST"}, {"WAITS FOR"}});
    for (const ListedWaiter& waiter : waiters) {
        auto cells = owner_cells({std::to_string(table.size() + 1), render::Tone::heading}, waiter.owner);
        cells.insert(cells.end(), {format_duration(waiter.waited), waiter.request, waiter.reason});
        table.add_row(std::move(cells));
    }
    // A reason that is cut short says nothing, so a narrow terminal wraps it.
    Display wide = display;
    wide.width = std::max(wide.width, table.natural_width());
    return table.empty() ? "Nobody is waiting.\n" : table.text(wide);
}

} // namespace

QueueListing list_queue(const NodeWatch& node, LeaseClient& leases) {
    QueueListing listing;
    BriefObstacles obstacles(node, leases);
    const Outlook outlook =
        work_out(node, leases, leases.look(node.gpu_ids(), sources::whole_queue), [&](const QueueStep& step) {
            const bool is_stopped = leases.is_stopped(step.waiter.ticket);
            const bool is_in_sight = !step.want.candidates.empty() || step.want.count;
            listing.waiters.push_back(
                {leases.describe(step.waiter),
                 is_in_sight ? wanted_text(step.want, step.outlook.offers) : "GPUs out of sight",
                 Seconds(sources::seconds_since(step.waiter.note.since)),
                 is_stopped ? "it is suspended, and holds nobody up" : reason_for_waiting(step, obstacles)});
        });
    for (const sources::LeaseHolder& holder : outlook.board.holders) listing.leases.push_back(leases.describe(holder));
    return listing;
}

std::string queue_text(const QueueListing& listing, const Display& display) {
    const bool is_empty = listing.leases.empty() && listing.waiters.empty();
    return leases_table(listing.leases, display) + (is_empty ? "" : "\n") + waiters_table(listing.waiters, display);
}

std::string queue_json(const QueueListing& listing, const Snapshot& snapshot) {
    JsonWriter json = render::begin_document(snapshot);
    json.key("leases").begin_array();
    for (const Lease& lease : listing.leases) render::write_lease(json, lease);
    json.end_array().key("waiters").begin_array();
    std::size_t position = 0;
    for (const ListedWaiter& waiter : listing.waiters) {
        json.begin_object().member("position", ++position).member("pid", waiter.owner.pid);
        json.member("user", waiter.owner.user).member("request", waiter.request);
        json.member("waited_s", waiter.waited.count()).member("reason", waiter.reason).end_object();
    }
    return json.end_array().end_object().finish();
}

} // namespace gpuward::pin
