#pragma once

#include "sources/processes/clients.hpp"

namespace gpuward::sources {

struct CachedDescriptors {
    Descriptors held;
    std::vector<std::size_t> clients_in_use; // positions in held.clients, of those that every sample reads again
};

/// What one round leaves for the next, which may use it for Request::cache_lifetime.
struct ProcessCache {
    std::map<int, Identity> identities;

    // The outcome of the latest walk through every process's descriptors.
    std::optional<Clock::time_point> walked_at; // absent where a new walk is due
    std::map<int, CachedDescriptors> descriptors;
    std::set<int> holds_nothing;
    bool walk_was_denied = false;
    std::set<int> sought; // the KFD records whose holders it could find
};

/// The cache for the round after one that began at `began` with `earlier`. A round that read no identities, or needed
/// no walk, passes the earlier ones on.
ProcessCache next_cache(const ProcessCache& earlier, const ProcessEvidence& evidence, const ClientRoles& roles,
                        Clock::time_point began);

} // namespace gpuward::sources
