#include <algorithm>
#include <cerrno>

#include "actions/pin/cancel.hpp"
#include "actions/pin/queue_listing.hpp"
#include "base/json_writer.hpp"
#include "cli/pinning.hpp"
#include "cli/viewing.hpp"
#include "os/files.hpp"

namespace gpuward::cli::queue_cli {

constexpr args::Option options[] = {
    {"cancel", 0, "PID", "end your own waiting run; one that has started is left alone"},
};

constexpr args::Example examples[] = {
    {"gpuward queue", "who holds a lease, and who waits for what"},
    {"gpuward queue --cancel 4242", "take the run with this PID out of the queue"},
};

bool holds_a_lease(const Context& context, int pid) {
    Pinning pinning(context, {.count = 1});
    if (!pinning.open(pin::LeaseClient::Role::looks)) return false;
    return std::ranges::any_of(pin::list_queue(pinning.node, pinning.leases).leases,
                               [&](const Lease& lease) { return lease.pid == pid; });
}

Result<int> cancel(const Context& context, const args::Arguments& arguments) {
    constexpr std::int64_t most_pids = 1 << 22;
    if (arguments.all("cancel").size() > 1) return fail_usage("--cancel takes one PID");
    const auto typed = arguments.integer("cancel", 1, most_pids);
    if (!typed) return pass_on(typed);
    const int pid = static_cast<int>(typed->value_or(0));
    auto leases = pin::LeaseClient::open(context.origin, pin::LeaseClient::Role::looks);
    if (!leases) return pass_on(leases);
    if (const auto cancelled = pin::cancel_waiter(pid, *leases); !cancelled) {
        if (cancelled.error().system_code != ESRCH || !holds_a_lease(context, pid)) return pass_on(cancelled);
        return fail("PID {} is not waiting: it has started on its GPUs, and was left alone", pid);
    }
    os::print(context.json
                  ? JsonWriter().begin_object().member("schema", 1).member("cancelled", pid).end_object().finish()
                  : fmt::format("PID {} has left the queue.\n", pid));
    return 0;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    tell_if_no_leases_are_kept(context);
    if (arguments.has("cancel")) return cancel(context, arguments);
    Pinning pinning(context, {.count = 1});
    if (const auto opened = pinning.open(pin::LeaseClient::Role::looks); !opened) return pass_on(opened);
    const Snapshot& snapshot = pinning.node.snapshot();
    if (snapshot.gpus.empty()) return fail("{}", explain_no_gpus(snapshot));
    const pin::QueueListing listing = pin::list_queue(pinning.node, pinning.leases);
    os::print(context.json ? pin::queue_json(listing, snapshot) : pin::queue_text(listing, output_display(context)));
    return 0;
}

extern const Command definition{
    {.name = "queue",
     .summary = "show the leases, and the runs that wait for GPUs",
     .description = "Waiters are served in order of arrival, and the GPUs that one needs are kept for it as they come "
                    "free. While it needs a GPU from a long-lived holder, others may go first.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::queue_cli
