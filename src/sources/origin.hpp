#pragma once

#include <functional>
#include <optional>
#include <string>

#include "os/folder.hpp"

namespace gpuward::store {
class Database;
}

namespace gpuward::sources {

enum class SourceChoice : std::uint8_t { automatic, sysfs, amd_smi, rocm_smi, hy_smi, nvidia_smi };

/// Where readings come from.
struct Origin {
    os::Folder root = os::Folder::machine();
    SourceChoice source = SourceChoice::automatic;
    bool simulated = false;
    std::string host{};                                    // a capture's or simulation's; empty for ours
    std::optional<WallTime> time{};                        // when a capture was taken
    std::string folder{};                                  // the path given to --root, where that is a folder
    std::function<os::Folder()> next_root{};               // for a simulated node that moves: its tree as of now
    std::function<void(store::Database&)> simulate_past{}; // and its history, for where it has none of its own

    std::string host_name() const;
};

constexpr const char* usual_state_folder = "/var/lib/gpuward";

/// Where the history store is: GPUWARD_STATE_DIR; else the machine's own folder, or none under a root.
std::optional<std::string> state_folder_for(const Origin& origin);

/// A folder or a capture archive.
Result<Origin> open_origin(const std::string& path);
/// What GPUWARD_ROOT names, or else this machine.
Result<Origin> default_origin();

} // namespace gpuward::sources
