#include "config/keys.hpp"

#include <array>

namespace gpuward::config {
namespace {

constexpr std::array general_rows{
    Key{"version", slot_at<&Settings::version>, "The version of this file's format."},
    Key{"read_timeout", slot_at<&Settings::read_timeout>,
        "How long checks, the reaper and the monitor wait for a GPU before it counts as hung."},
    Key{"gcm_folder", slot_at<&Settings::gcm_folder>,
        "Where the real GCM's programs are, for the commands that we do not replace. Empty means PATH."},
    Key{"trust_containers", slot_at<&Settings::trust_containers>,
        "Whether to bill and kill by a Slurm job or pod that is inside a container, which whoever is root there can "
        "forge."},
};

template <auto member>
constexpr auto in_reap = slot_at<&Settings::reap, member>;

constexpr std::array reap_rows{
    Key{"reap.wait", in_reap<&ReapSettings::wait>, "How long a process may take to end by itself, before SIGTERM."},
    Key{"reap.term_wait", in_reap<&ReapSettings::term_wait>, "The time between SIGTERM and SIGKILL."},
    Key{"reap.kill_wait", in_reap<&ReapSettings::kill_wait>, "A process still there this long after SIGKILL is stuck."},
    Key{"reap.memory_wait", in_reap<&ReapSettings::memory_wait>, "How long the driver may take to free the memory."},
    Key{"reap.spare", in_reap<&ReapSettings::spare>,
        "Names of processes that are not signalled, unless they are in a Slurm job or hold more than spare_up_to."},
    Key{"reap.spare_up_to", in_reap<&ReapSettings::spare_up_to>,
        "The most memory on one GPU that a name in spare excuses."},
    Key{"reap.spare_users", in_reap<&ReapSettings::spare_users>,
        "Users, by name or number, whose processes are never signalled."},
};

} // namespace

std::vector<const Key*> all_keys() {
    std::vector<const Key*> keys;
    const std::span<const Key> tables[] = {general_rows, check_keys(), reap_rows, slurm_keys(), monitor_keys()};
    for (const auto table : tables) {
        for (const Key& key : table) keys.push_back(&key);
    }
    return keys;
}

const Key* find_key(std::string_view name) {
    for (const Key* key : all_keys()) {
        if (key->name == name) return key;
    }
    return nullptr;
}

} // namespace gpuward::config
