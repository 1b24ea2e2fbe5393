#include "sources/processes/process_cache.hpp"

#include <algorithm>

namespace gpuward::sources {

ProcessCache next_cache(const ProcessCache& earlier, const ProcessEvidence& evidence, const ClientRoles& roles,
                        Clock::time_point began) {
    ProcessCache next = evidence.walk == DescriptorWalk::none ? earlier : ProcessCache();
    next.identities = evidence.identities.empty() ? earlier.identities : evidence.identities;
    if (evidence.walk == DescriptorWalk::none) return next;

    for (const auto& [pid, held] : evidence.descriptors) next.descriptors[pid] = {held, roles.clients_in_use(pid)};
    next.holds_nothing = evidence.holds_nothing;
    next.walk_was_denied = evidence.walk_was_denied;
    for (const auto& [pid, record] : evidence.records) {
        if (!record.uses.empty() && (evidence.has_ended(pid) || !evidence.shows_host_pids)) next.sought.insert(pid);
    }
    // A record that appeared or was orphaned since the last walk calls for a new one.
    if (std::ranges::includes(earlier.sought, next.sought)) next.walked_at = earlier.walked_at;
    if (evidence.walk == DescriptorWalk::fresh) next.walked_at = began;
    return next;
}

} // namespace gpuward::sources
