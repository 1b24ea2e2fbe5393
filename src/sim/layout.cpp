#include "sim/layout.hpp"

#include <algorithm>

#include "actions/selftest/selftest.hpp"
#include "sim/layout_parts.hpp"
#include "sim/week.hpp"
#include "sim/workloads.hpp"

namespace gpuward::sim {
namespace {

constexpr int first_render_minor = 128;
constexpr std::int64_t boot_time_s = 1'790'000'000;

std::vector<KfdGpu> number_kfd_gpus(const SimNode& node) {
    std::vector<Place> places = places_of(node);
    std::erase_if(places, [&](Place gpu) { return node.devices[gpu.device].model->vendor == Vendor::nvidia; });
    std::ranges::stable_sort(places, {}, [&](Place gpu) { return node.devices[gpu.device].probe_rank; });

    std::vector<KfdGpu> gpus;
    int first_minor = 0;
    int next_minor = 0;
    for (const Place place : places) {
        // A device that can be partitioned takes eight minors in every mode.
        if (place.partition == 0) {
            first_minor = next_minor;
            next_minor += node.devices[place.device].model->dies > 1 ? 8 : 1;
        }
        const int minor = first_minor + place.partition;
        const std::size_t slot = place.device * 8 + place.partition;
        gpus.push_back({.place = place,
                        .node = node.numa_nodes + static_cast<int>(gpus.size()),
                        .gpu_id = static_cast<std::uint32_t>(1000 + (slot + 1) * 24593 % 64007),
                        .card = minor + (node.has_management_display ? 1 : 0),
                        .render_minor = first_render_minor + minor});
    }
    return gpus;
}

std::string_view kernel_release(const SimNode& node) {
    if (node.driver == Driver::packaged) return "5.15.0";
    return node.driver == Driver::newest ? "7.0.0" : "6.12.12";
}

void lay_out_cpus(const FolderWriter& top, const SimNode& node) {
    const FolderWriter system = top.folder("sys/devices/system");
    for (int numa_node = 0; numa_node < node.numa_nodes; ++numa_node) {
        system.line(fmt::format("node/node{}/cpulist", numa_node), cpu_list(node, numa_node));
    }
    for (const std::string_view name : {"cpu/online", "cpu/possible", "cpu/present"}) {
        system.line(name, fmt::format("0-{}", node.numa_nodes * node.cpus_per_numa_node - 1));
    }
}

/// Each process that keeps a GPU busy takes some cores and some memory, for itself and its loaders of data.
void lay_out_host_load(const FolderWriter& top, const NodeAtTime& moment) {
    const int cpus = moment.node.numa_nodes * moment.node.cpus_per_numa_node;
    double cores = 0.2;
    for (const SimProcess& task : moment.node.tasks) {
        for (const Use& use : task.uses) cores += use.load_percent / 12.0;
    }
    cores = std::min(cores, cpus * 0.9);
    const double ticks = 100 * moment.uptime_s(), total_kib = cpus * 4.0 * MiB;
    top.line("proc/stat", fmt::format("cpu  {:.0f} 0 0 {:.0f} 0 0 0 0 0 0\nbtime {}", cores * ticks,
                                      (cpus - cores) * ticks, boot_time_s));
    top.line("proc/loadavg", fmt::format("{0:.2f} {0:.2f} {0:.2f} 1/900 4000", cores));
    // This is where /proc/meminfo leads.
    top.line("dev/.proc/meminfo", fmt::format("MemTotal: {0:.0f} kB\nMemFree: {1:.0f} kB\nMemAvailable: {1:.0f} kB\n"
                                              "SwapTotal: 8388608 kB\nSwapFree: 8388608 kB",
                                              total_kib, total_kib * (0.97 - 0.5 * cores / cpus)));
}

void lay_out_system_files(const FolderWriter& top, const NodeAtTime& moment) {
    const FolderWriter proc = top.folder("proc");
    proc.line("uptime", fmt::format("{0:.2f} {0:.2f}", moment.uptime_s()));
    proc.line("sys/kernel/random/boot_id", "3d0c5f52-7b1e-4c68-a9d4-6e2f81b7c043");
    proc.line("sys/kernel/hostname", moment.node.host);
    proc.line("sys/kernel/osrelease", kernel_release(moment.node));
    proc.line("sys/kernel/pid_max", 4194304);
    // These describe the reader. A sandbox that mounts this tree over /proc can put the real one at /dev/.proc.
    for (const std::string_view name : {"self", "thread-self", "mounts", "cpuinfo", "meminfo", "filesystems"}) {
        proc.literal_link(name, fmt::format("/dev/.proc/{}", name));
    }

    std::string accounts;
    for (const User& user : users()) {
        accounts += fmt::format("{0}:x:{1}:{1}::{2}/{0}:/bin/bash\n", user.name, user.uid, user.uid ? "/home" : "");
    }
    top.bytes("etc/passwd", accounts);
}

/// libdrm's list, which names the boards that do not name themselves.
void lay_out_product_names(const FolderWriter& top, const SimNode& node) {
    std::string names = "1.0.0\n";
    for (const SimDevice& device : node.devices) {
        const Model& model = *device.model;
        const std::string entry = fmt::format("{:04X},\t{:02X},\t{}\n", model.device_id, model.revision, model.name);
        if (model.vendor == Vendor::amd && names.find(entry) == std::string::npos) names += entry;
    }
    top.bytes("usr/share/libdrm/amdgpu.ids", names);
}

void lay_out_kernel_log(const FolderWriter& top, const NodeAtTime& moment) {
    std::vector<SimLogLine> lines{{5, 0, fmt::format("Linux version {} (simulated)", kernel_release(moment.node))}};
    for (const KfdGpu& gpu : moment.kfd_gpus) {
        const SimDevice& device = moment.device_of(gpu);
        if (gpu.place.partition != 0) continue;
        const std::string prefix = log_prefix(moment.node, device);
        const double when = 8 + 0.5 * device.probe_rank;
        if (device.model->has_ecc && !device.model->memory_errors_go_to_cpu)
            lines.push_back({6, when, prefix + "MEM ECC is active."});
        lines.push_back({6, when + 0.25, prefix + "SMU is initialized successfully!"});
    }
    lines.insert(lines.end(), moment.node.log.begin(), moment.node.log.end());

    std::string records;
    for (int sequence = 0; const SimLogLine& line : lines) {
        records += fmt::format("{},{},{:.0f},-;{}\n", line.level, sequence++, line.uptime_s * 1e6, line.text);
    }
    top.bytes("dev/kmsg", records);
}

void lay_out_flaws(const FolderWriter& top, const SimNode& node) {
    std::string lines;
    for (const SimDevice& device : node.devices) {
        for (const std::string_view flaw : device.condition.flaws)
            lines += fmt::format("{} {}\n", device.pci.text(), flaw);
    }
    if (!lines.empty()) top.bytes(selftest::simulated_flaws_file, lines);
}

} // namespace

std::string log_prefix(const SimNode& node, const SimDevice& device) {
    const std::string_view driver = driver_of(*device.model);
    const std::string prefix = fmt::format("{} {}: ", driver, device.pci.text());
    return node.driver == Driver::newest ? prefix : fmt::format("{}{}: ", prefix, driver);
}

Tree lay_out(const SimNode& node, Seconds elapsed) {
    Tree tree{.manifest = {.simulated = true, .host = node.host}};
    const FolderWriter top(tree, "");
    const NodeAtTime moment{node, elapsed, number_kfd_gpus(node)};

    lay_out_cpus(top, node);
    top.folder("run"); // where root's commands take turns
    lay_out_system_files(top, moment);
    lay_out_host_load(top, moment);
    lay_out_product_names(top, node);
    lay_out_kernel_log(top, moment);
    lay_out_flaws(top, node);
    if (node.has_management_display) lay_out_management_display(top, node);
    for (std::size_t position = 0; position < node.devices.size(); ++position) {
        const FolderWriter folder = lay_out_pci(top, moment, node.devices[position]);
        const auto first = std::ranges::find(moment.kfd_gpus, Place{position}, &KfdGpu::place);
        if (first != moment.kfd_gpus.end()) lay_out_amdgpu(folder, moment, *first);
    }
    if (!moment.kfd_gpus.empty()) lay_out_kfd_topology(top, moment);
    lay_out_nvml(top, moment);
    lay_out_tasks(top, moment);
    lay_out_host_settings(tree, node);
    return tree;
}

sources::Origin origin_of(SimNode node) {
    const auto root_at = [](const SimNode& shown, Seconds elapsed) {
        Tree tree = lay_out(shown, elapsed);
        return os::Folder::top_of(sources::with_failures(tree.files, std::move(tree.manifest.failures)));
    };
    sources::Origin origin{.root = root_at(node, Seconds{0}), .simulated = true, .host = node.host};
    origin.simulate_past = [node](store::Database& database) { simulate_week(node, database); };
    origin.next_root = [node = std::move(node), root_at, first = origin.root, start = Clock::now(),
                        sampled = false]() mutable {
        return std::exchange(sampled, true) ? root_at(node, Clock::now() - start) : first;
    };
    return origin;
}

} // namespace gpuward::sim
