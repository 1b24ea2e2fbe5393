#include "sim/layout_parts.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::sim {
namespace {

constexpr int pcie_link = 2;
constexpr int xgmi_link = 11;

struct Route {
    int to = 0;
    int type = pcie_link;
    int weight = 0;
    int mb_per_s = 0;
};

/// A node's direct links, and its routes through a CPU.
struct Routes {
    std::vector<Route> direct;
    std::vector<Route> indirect;
};

/// A folder of the topology, whose files a device cgroup can forbid.
struct SimulatedKfdNode {
    FolderWriter files;
    int number = 0;
};

void lay_out_routes(const SimulatedKfdNode& node, std::string_view kind, const std::vector<Route>& routes) {
    node.files.folder(kind);
    for (int position = 0; const Route& route : routes) {
        node.files.line(
            fmt::format("{}/{}/properties", kind, position++),
            fmt::format("type {0}\nversion_major 0\nversion_minor 0\nnode_from {1}\nnode_to {2}\nweight {3}\n"
                        "min_latency 0\nmax_latency 0\nmin_bandwidth {4}\nmax_bandwidth {4}\n"
                        "recommended_transfer_size 0\nflags 1",
                        route.type, node.number, route.to, route.weight, route.mb_per_s));
    }
}

void lay_out_node(const SimulatedKfdNode& node, const Routes& routes, const std::string& properties) {
    node.files.folder("caches");
    node.files.line("properties",
                    fmt::format("{}\nmem_banks_count 1\ncaches_count 0\nio_links_count {}\np2p_links_count {}",
                                properties, routes.direct.size(), routes.indirect.size()));
    lay_out_routes(node, "io_links", routes.direct);
    lay_out_routes(node, "p2p_links", routes.indirect);
}

void lay_out_bank(const SimulatedKfdNode& node, int heap_type, std::uint64_t bytes, int clock_mhz) {
    node.files.line("mem_banks/0/properties", fmt::format("heap_type {}\nsize_in_bytes {}\nflags 0\nwidth 4096\n"
                                                          "mem_clk_max {}",
                                                          heap_type, bytes, clock_mhz));
}

Route route_to_cpu(int to, const SimDevice& device) {
    return {to, pcie_link, 20, device.model->pcie_gt_per_s * 2000};
}

void lay_out_cpu_node(const SimulatedKfdNode& node, const NodeAtTime& moment) {
    Routes routes;
    for (int other = 0; other < moment.node.numa_nodes; ++other) {
        if (other != node.number) routes.direct.push_back({other, 1, 32});
    }
    for (const KfdGpu& gpu : moment.kfd_gpus) {
        const SimDevice& device = moment.device_of(gpu);
        if (device.numa_node == node.number) routes.direct.push_back(route_to_cpu(gpu.node, device));
    }
    const int cpus = moment.node.cpus_per_numa_node;
    node.files.line("gpu_id", 0);
    node.files.line("name", "");
    lay_out_bank(node, 0, 512 * GiB, 3200);
    lay_out_node(
        node, routes,
        fmt::format("cpu_cores_count {}\nsimd_count 0\ncpu_core_id_base {}\ngfx_target_version 0\nvendor_id 0\n"
                    "device_id 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0\n"
                    "max_engine_clk_ccompute 2450",
                    cpus, cpus * node.number));
}

Routes routes_from(const KfdGpu& gpu, const NodeAtTime& moment) {
    const SimDevice& device = moment.device_of(gpu);
    Routes routes{{route_to_cpu(device.numa_node, device)}, {}};
    for (int other = 0; other < moment.node.numa_nodes; ++other) {
        if (other != device.numa_node) routes.indirect.push_back({other, pcie_link, 52});
    }
    for (const KfdGpu& other : moment.kfd_gpus) {
        const SimDevice& peer = moment.device_of(other);
        if (other.node == gpu.node) continue;
        const bool linked = device.hive_id != 0 && device.hive_id == peer.hive_id;
        if (&peer == &device) {
            routes.direct.push_back({other.node, xgmi_link, 13, 819200});
        } else if (linked && device.partitions > 1) {
            routes.direct.push_back({other.node, xgmi_link, 41});
        } else if (linked) {
            const int hops = hops_between(device, peer);
            const int mb_per_s = device.model->dies > 1 ? 64000 : 50000;
            routes.direct.push_back({other.node, xgmi_link, 15 * hops, hops == 1 ? mb_per_s : 0});
        } else {
            routes.indirect.push_back({other.node, pcie_link, device.numa_node == peer.numa_node ? 40 : 72});
        }
    }
    return routes;
}

std::string gpu_properties(const KfdGpu& gpu, const SimDevice& device) {
    const Model& model = *device.model;
    const bool gfx9 = model.gfx_target < 100000;
    const int simds_per_unit = gfx9 ? 4 : 2;
    const int location = device.pci.bus << 8 | device.pci.device << 3 | device.pci.function | gpu.place.partition;
    return fmt::format(
        "cpu_cores_count 0\nsimd_count {}\nsimd_per_cu {}\nwave_front_size {}\nmax_waves_per_simd 8\n"
        "lds_size_in_kb 64\narray_count 8\nsimd_arrays_per_engine 1\ncu_per_simd_array {}\ngfx_target_version {}\n"
        "vendor_id {}\ndevice_id {}\nlocation_id {}\ndomain {}\ndrm_render_minor {}\nhive_id {}\n"
        "max_engine_clk_fcompute {}\nlocal_mem_size 0\nfw_version 92\nunique_id {}\nnum_xcc {}",
        model.compute_units / device.partitions * simds_per_unit, simds_per_unit, gfx9 ? 64 : 32,
        (model.compute_units / model.dies + 7) / 8, model.gfx_target, sources::pci_vendor_id(model.vendor),
        model.device_id, location, device.pci.domain, gpu.render_minor, device.hive_id, model.top_clock_mhz,
        device.unique_id, model.dies / device.partitions);
}

void lay_out_gpu_node(const SimulatedKfdNode& node, const NodeAtTime& moment, const KfdGpu& gpu) {
    const SimDevice& device = moment.device_of(gpu);
    const Model& model = *device.model;
    node.files.line("gpu_id", gpu.gpu_id);
    node.files.line("name", model.gfx_target == 90010 ? "aldebaran" : "ip discovery");
    lay_out_bank(node, 1, model.compute_bytes() / device.partitions, model.memory_clock_mhz);
    lay_out_node(node, routes_from(gpu, moment), gpu_properties(gpu, device));
}

} // namespace

void lay_out_kfd_topology(const FolderWriter& top, const NodeAtTime& moment) {
    const FolderWriter kfd = top.at(std::string(kfd_path));
    lay_out_device_node(kfd, "kfd", "kfd", 235, 0);
    kfd.folder("proc");
    kfd.line("topology/generation_id", 1 + moment.kfd_gpus.size());
    kfd.line("topology/system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 2");
    const auto node_at = [&](int number, int error) {
        return SimulatedKfdNode{kfd.folder(fmt::format("topology/nodes/{}", number)).failing_with(error), number};
    };
    for (int number = 0; number < moment.node.numa_nodes; ++number) lay_out_cpu_node(node_at(number, 0), moment);
    for (const KfdGpu& gpu : moment.kfd_gpus) {
        lay_out_gpu_node(node_at(gpu.node, moment.device_of(gpu).condition.denied ? EPERM : 0), moment, gpu);
    }
}

} // namespace gpuward::sim
