#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/reading.hpp"
#include "model/process.hpp"
#include "os/folder.hpp"

// The names that people know users and pods by.
namespace gpuward::sources {

/// Looks each uid up once in a while. Safe to share among threads, and holds no lock while it waits.
class UserNames {
public:
    /// What was last found; `timeout` before the first answer.
    Reading<std::string> known(std::uint32_t uid) const;
    bool is_fresh(std::uint32_t uid) const;
    /// Asks etc/passwd, and the name service only where that has no answer: it may hang with a directory server.
    void look_up(const os::Folder& root, std::uint32_t uid);

private:
    struct CachedName {
        Reading<std::string> name;
        Clock::time_point time;
    };

    mutable std::mutex mutex_;
    std::unordered_map<std::uint32_t, CachedName> answers_;
};

/// From etc/passwd alone, which cannot hang.
std::optional<std::string> listed_user_name(const os::Folder& root, std::uint32_t uid);

struct PodName {
    std::string name;
    std::string in_namespace;
};

using PodNames = std::unordered_map<std::string, PodName>;

/// By UID, from the kubelet's log folders: /var/log/pods/NAMESPACE_NAME_UID.
PodNames read_pod_names(const os::Folder& root);
/// Fills in the name and namespace of the owner's pod, where they are known.
void name_pod(Ownership& owner, const PodNames& pods);

} // namespace gpuward::sources
