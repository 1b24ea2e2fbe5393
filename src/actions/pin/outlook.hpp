#pragma once

#include <functional>

#include "actions/pin/lease_client.hpp"
#include "actions/pin/node_watch.hpp"
#include "actions/pin/queue_rule.hpp"

namespace gpuward::pin {

/// The node's GPUs with their leases, once some of the queue has had its turn.
struct Outlook {
    BoardView board;
    Offers offers;
};

/// One waiter's turn. `offers` are those that it finds.
struct QueueStep {
    std::size_t place = 0; // from 1
    const Waiter& waiter;
    const Want& want;
    const Outlook& outlook;
    std::optional<Turn> turn; // none where it has no bearing on us
    bool is_stopped = false;  // looked up only where it would start or keep GPUs
};

/// Gives a turn to each waiter of the view. Every run works this out for itself, from the same marks, so there is
/// nobody to ask.
Outlook work_out(const NodeWatch& node, LeaseClient& leases, BoardView view,
                 const std::function<void(const QueueStep&)>& visit = {});

/// Waiters with the same number see the node alike, and can hear each other.
sources::QueueCircle circle_of(const NodeWatch& node, const BoardView& view);

} // namespace gpuward::pin
