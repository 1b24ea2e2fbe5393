#include "compat/nvidia_smi/link_matrix.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "sources/pci/pci_device.hpp"

namespace gpuward::nvidia_smi {
namespace {

/// The host bridge, each bridge below it, and the GPU. Empty where it is not known.
using PciRoute = std::vector<std::string>;

constexpr std::string_view matrix_legend = R"(
Legend:

  X    = The GPU itself
  SAME = Another partition of one device
  XGMI = AMD's links between GPUs
  NV#  = So many NVLinks
  PIX  = PCIe, through one switch
  PXB  = PCIe, through several switches, which may be the boards' own
  PHB  = PCIe, through one host bridge
  NODE = PCIe, between host bridges of one NUMA node
  SYS  = PCIe, between NUMA nodes
  N/A  = Not known
)";

/// The kernel answers from its own list of devices, so a hung GPU cannot delay this.
PciRoute pci_route_of(const Gpu& gpu, const os::Folder& root) {
    const std::string target = gpu.pci ? root.read_link(sources::pci_folder(*gpu.pci)).value_or("") : "";
    PciRoute route;
    for (const std::string_view name : split(target, '/')) {
        if (!route.empty() || (name.starts_with("pci") && contains(name, ":"))) route.emplace_back(name);
    }
    return route;
}

std::string_view pcie_label(const Gpu& from, const Gpu& to, const PciRoute& here, const PciRoute& there) {
    if (from.numa_node && to.numa_node && *from.numa_node != *to.numa_node) return "SYS";
    if (here.empty() || there.empty()) return absent_value;
    const auto [own, other] = std::ranges::mismatch(here, there);
    if (own == here.begin()) {
        // A machine without NUMA gives no device a node.
        const bool on_one_node = from.numa_node ? to.numa_node.known()
                                                : from.numa_node.missing_as(Missing::unsupported) &&
                                                      to.numa_node.missing_as(Missing::unsupported);
        return on_one_node ? "NODE" : absent_value;
    }
    if (own == here.begin() + 1) return "PHB";
    // Below one switch, each has only its port and itself left.
    return here.end() - own <= 2 && there.end() - other <= 2 ? "PIX" : "PXB";
}

std::string link_label(const Gpu& from, const Gpu& to, const PciRoute& here, const PciRoute& there) {
    if (&from == &to) return " X ";
    const std::string device = to.device_id();
    if (from.device_id() == device) return "SAME";
    if (!from.peers) return std::string(absent_value);
    for (const PeerLink& link : *from.peers) {
        if (device_of(link.peer_id) != device) continue;
        if (link.kind == LinkKind::xgmi) return "XGMI";
        if (link.kind == LinkKind::nvlink) return link.lanes ? fmt::format("NV{}", *link.lanes) : "NV#";
    }
    return std::string(pcie_label(from, to, here, there));
}

std::string numa_cell(const Reading<int>& node) {
    return node ? std::to_string(*node) : std::string(absent_value);
}

} // namespace

std::string link_matrix(std::span<const NvidiaRow> rows, const os::Folder& root) {
    const auto routes = mapped(rows, [&](const NvidiaRow& row) { return pci_route_of(*row.gpu, root); });
    // nvidia-smi underlines the heading even in a pipe, and parsers have come to expect it.
    std::string text = "\t\x1b[4m";
    for (const NvidiaRow& row : rows) text += fmt::format("GPU{}\t", row.index);
    text += "CPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n";
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const Gpu& gpu = *rows[i].gpu;
        text += fmt::format("GPU{}\t", rows[i].index);
        for (std::size_t j = 0; j < rows.size(); ++j)
            text += link_label(gpu, *rows[j].gpu, routes[i], routes[j]) + '\t';
        text += fmt::format("{}\t{}\t\t{}\n", printable(gpu.local_cpus.value_or(std::string(absent_value))),
                            numa_cell(gpu.numa_node), numa_cell(gpu.memory_numa_node));
    }
    return text.append(matrix_legend);
}

} // namespace gpuward::nvidia_smi
