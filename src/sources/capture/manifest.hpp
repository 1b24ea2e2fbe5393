#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/result.hpp"
#include "os/file_system.hpp"

namespace gpuward::sources {

constexpr const char* manifest_path = "/gpuward-tree.json";
constexpr std::size_t manifest_limit = 64 * MiB;

enum class AccessKind : std::uint8_t {
    read,
    list,
    read_link,
    status,
    anything_absent, // reading or listing what is not in the tree below this folder: a hung GPU's files
};

/// In place of an errno: the call hangs.
constexpr int never_returns = -1;

/// The errno of each access that fails, by a path whose folders are no links.
using Failures = std::map<std::pair<AccessKind, std::string>, int>;

/// The facts about a capture or a simulated tree that its plain files cannot hold.
struct Manifest {
    bool simulated = false;
    std::string host{};
    std::optional<WallTime> time{};
    Failures failures{};
};

std::string to_json(const Manifest& manifest);
Result<Manifest> parse_manifest(std::string_view json);

/// The key of `path` in Failures.
std::string failure_path(const os::FileSystem& files, const std::string& path);

/// `files`, where those accesses fail or hang as they did on the machine.
std::shared_ptr<const os::FileSystem> with_failures(std::shared_ptr<const os::FileSystem> files, Failures failures);

} // namespace gpuward::sources
