#include "sources/processes/holdings.hpp"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"

namespace gpuward::sources {
namespace {

using NodeKind = Holdings::Node::Kind;

struct NodeName {
    NodeKind kind;
    std::string_view folder;
    std::string_view stem;
    unsigned major; // 0 where the kernel picks one
};

constexpr NodeName node_names[] = {
    {NodeKind::kfd, "/dev/", "kfd", 0},
    {NodeKind::render, "/dev/dri/", "renderD", 226},
    {NodeKind::card, "/dev/dri/", "card", 226},
    {NodeKind::nvidia, "/dev/", "nvidia", 195},
};

/// A container has its own inode for a device, so devices go by their numbers.
bool is_same_file(const struct stat& left, const struct stat& right) {
    if (S_ISCHR(left.st_mode) && S_ISCHR(right.st_mode)) return left.st_rdev == right.st_rdev;
    return left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/// The name only picks out what is worth a stat, which could hang on a network file system.
std::optional<Holdings::Node> identify_node(const os::Folder& root, const os::Folder& fds, const std::string& fd,
                                            std::string_view target) {
    std::string_view rest = last_name(target);
    const std::string_view file = take_until(rest, ' '); // without " (deleted)"
    for (const NodeName& name : node_names) {
        if (!file.starts_with(name.stem)) continue;
        const auto number = name.major == 0 && file == name.stem ? 0 : parse_unsigned(file.substr(name.stem.size()));
        if (!number || *number > 0xFFFFF) continue;
        Holdings::Node node{name.kind, static_cast<int>(*number), static_cast<int>(parse_unsigned(fd).value_or(0))};
        const std::string our_path = fmt::format("{}{}", name.folder, file);
        if (!root.is_machine()) return target == our_path ? std::optional(node) : std::nullopt;
        struct stat held{};
        struct stat ours{};
        if (::fstatat(fds.descriptor(), fd.c_str(), &held, 0) != 0) return std::nullopt;
        if (S_ISCHR(held.st_mode) && name.major != 0 && major(held.st_rdev) == name.major) {
            node.minor = static_cast<int>(minor(held.st_rdev));
            return node;
        }
        if (::stat(our_path.c_str(), &ours) == 0 && is_same_file(held, ours)) return node;
    }
    return std::nullopt;
}

os::Io<Holdings> holdings_in(const os::Folder& root, const os::Folder& process, const std::string& folder,
                             bool& has_any_fd) {
    const auto fds = process.open_for_listing(folder);
    const auto names = fds ? fds->list() : tl::unexpected(fds.error());
    if (!names) return tl::unexpected(names.error());
    has_any_fd = !names->empty();
    Holdings holdings;
    for (const std::string& fd : *names) {
        const auto target = fds->read_link(fd);
        if (!target && (target.error() == EACCES || target.error() == EPERM)) return tl::unexpected(target.error());
        if (const auto node = target ? identify_node(root, *fds, fd, *target) : std::nullopt)
            holdings.nodes.push_back(*node);
    }
    return holdings;
}

} // namespace

bool Holdings::Node::is_of(const Gpu& gpu) const {
    // A vendor's program may not say which node is the GPU's, and then any of its kind will do.
    if (gpu.vendor == Vendor::nvidia) return kind == Kind::nvidia && gpu.nvidia_minor.value_or(minor) == minor;
    return (kind == Kind::render && gpu.render_minor.value_or(minor) == minor) ||
           (kind == Kind::card && gpu.card.value_or(-1) == minor);
}

bool Holdings::has(Node::Kind kind) const {
    return std::ranges::any_of(nodes, [&](const Node& node) { return node.kind == kind; });
}

bool Holdings::include(const Gpu& gpu) const {
    if (std::ranges::any_of(nodes, [&](const Node& node) { return node.is_of(gpu); })) return true;
    return gpu.vendor != Vendor::nvidia && has(Node::Kind::kfd) && !has(Node::Kind::render);
}

os::Io<Holdings> read_holdings(const os::Folder& root, const os::Folder& process) {
    bool has_any_fd = false;
    auto holdings = holdings_in(root, process, "fd", has_any_fd);
    if (!holdings || has_any_fd) return holdings;
    // Once its first thread has ended, a process's descriptors show only under the others.
    for (const std::string& thread : process.list("task").value_or(std::vector<std::string>{})) {
        auto of_thread = holdings_in(root, process, "task/" + thread + "/fd", has_any_fd);
        if (of_thread && has_any_fd) return of_thread;
    }
    return holdings;
}

std::vector<std::pair<Holdings::Node, kernel::DrmClient>> read_drm_clients(const os::Folder& process,
                                                                           const Holdings& holdings) {
    std::vector<std::pair<Holdings::Node, kernel::DrmClient>> clients;
    for (const Holdings::Node& node : holdings.nodes) {
        if (node.kind != NodeKind::render) continue;
        auto client = kernel::parse_drm_fdinfo(process.read(fmt::format("fdinfo/{}", node.fd)).value_or(""));
        if (client) clients.emplace_back(node, std::move(*client));
    }
    return clients;
}

} // namespace gpuward::sources
