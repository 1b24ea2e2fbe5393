#include "sources/processes/descriptors.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::sources {
namespace {

bool may_exceed(const Reading<std::uint64_t>& bytes, std::uint64_t limit) {
    return bytes ? *bytes > limit : bytes.reason() != Missing::unsupported;
}

/// A container can give a device node any path, so the name alone leaves it in doubt.
bool is_named_like_a_gpu_node(std::string_view target) {
    const std::string_view name = last_name(target);
    return name.starts_with("renderD") || name.starts_with("kfd");
}

std::optional<kernel::DrmClient> read_fdinfo(const os::Folder& proc, int pid, const std::string& fd) {
    const auto text = proc.read(fmt::format("{}/fdinfo/{}", pid, fd));
    return text ? kernel::parse_drm_fdinfo(*text) : std::nullopt;
}

} // namespace

bool OpenClient::uses_the_gpu() const {
    // Opening a render node makes page tables of a few KiB, and maps a fence buffer of 2 MiB.
    const bool has_worked = engine_ns > 0;
    return may_exceed(vram_bytes, has_worked ? 0 : MiB - 1) || may_exceed(gtt_bytes, has_worked ? 0 : 8 * MiB);
}

std::uint64_t OpenClient::identity() const {
    // Before there were client ids, each client's address space had a PASID of its own.
    if (client_id) return *client_id * 2 + 1;
    return std::uint64_t{pasid} * 2;
}

bool Descriptors::look_like_runtime(const WatchedGpus& gpus) const {
    if (!holds_kfd) return false;
    std::vector<bool> seen(gpus.all().size());
    for (const OpenNode& open : unread) {
        if (open.node.kind != kernel::GpuNode::Kind::render) return false;
        const auto gpu = gpus.by_render_minor(open.node.minor);
        if (!gpu || seen[*gpu] || !gpus[*gpu].kfd_gpu_id) return false;
        seen[*gpu] = true;
    }
    return true;
}

os::Io<Descriptors> list_descriptors(const os::Folder& proc, int pid) {
    const auto folder = proc.open_for_listing(std::to_string(pid) + "/fd");
    if (!folder) return tl::unexpected(folder.error());
    auto names = folder->list();
    if (!names) return tl::unexpected(names.error());

    // Once a process's first thread has ended, none of its descriptors show here.
    Descriptors descriptors{.may_hold_others = names->empty()};
    for (std::string& name : *names) {
        const auto target = folder->read_link(name);
        // Root may list any process's descriptors, but needs CAP_SYS_PTRACE to read them.
        if (!target && os::missing_for(target.error()) == Missing::denied) return tl::unexpected(target.error());
        const auto node = target ? kernel::parse_gpu_node(*target) : std::nullopt;
        if (!node) {
            descriptors.may_hold_others |= !target || is_named_like_a_gpu_node(*target);
        } else if (node->kind == kernel::GpuNode::Kind::kfd) {
            descriptors.holds_kfd = true;
        } else {
            descriptors.unread.push_back({std::move(name), *node});
        }
    }
    return descriptors;
}

void read_clients(const os::Folder& proc, int pid, const WatchedGpus& gpus, Descriptors& descriptors) {
    auto& clients = descriptors.clients;
    for (OpenNode& open : std::exchange(descriptors.unread, {})) {
        auto client = read_fdinfo(proc, pid, open.fd);
        const auto gpu = client ? gpus.of_client(open.node, *client) : std::nullopt;
        if (gpu) clients.push_back({std::move(open), std::move(*client), *gpu});
    }
    const auto key = [](const OpenClient& client) { return std::pair(client.gpu, client.identity()); };
    std::ranges::sort(clients, {}, key);
    clients.erase(std::ranges::unique(clients, {}, key).begin(), clients.end());
}

bool refresh_clients(const os::Folder& proc, int pid, Descriptors& descriptors,
                     std::span<const std::size_t> positions) {
    for (const std::size_t position : positions) {
        OpenClient& client = descriptors.clients[position];
        auto now = read_fdinfo(proc, pid, client.fd);
        if (!now || now->client_id != client.client_id || now->pasid != client.pasid) return false;
        static_cast<kernel::DrmClient&>(client) = std::move(*now);
    }
    return true;
}

} // namespace gpuward::sources
