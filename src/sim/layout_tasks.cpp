#include <algorithm>

#include "sim/layout_parts.hpp"

namespace gpuward::sim {
namespace {

constexpr int ticks_per_second = 100;

struct Descriptor {
    std::string target;
    std::string details{}; // what the driver adds to fdinfo
};

int load_of(const SimProcess& task) {
    int load = 0;
    for (const Use& use : task.uses) load = std::max(load, use.load_percent);
    return load;
}

void lay_out_accounting(const FolderWriter& folder, const NodeAtTime& moment, const SimProcess& task, int pid) {
    const double age_s = task.age_s + moment.elapsed.count();
    const auto cpu_ticks = static_cast<std::int64_t>(age_s * ticks_per_second * (0.002 + load_of(task) / 90.0));
    const std::uint64_t resident_kib = task.uses.empty() ? 2048 : 200'000 + task.uses.front().bytes / KiB / 16;
    const std::string pids = task.container_pid ? fmt::format("{}\t{}", pid, *task.container_pid) : std::to_string(pid);
    folder.line("stat", fmt::format("{0} ({1}) S {2} {0} {0} 0 -1 4194560 9000 0 0 0 {3} 0 0 0 20 0 1 0 {4} {5} {6} "
                                    "18446744073709551615 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0",
                                    pid, task.name, task.parent_pid, cpu_ticks,
                                    std::int64_t{uptime_at_start_s - task.age_s} * ticks_per_second,
                                    resident_kib * 8 * KiB, resident_kib / 4));
    folder.line("status",
                fmt::format("Name:\t{0}\nState:\tS (sleeping)\nTgid:\t{1}\nPid:\t{1}\nPPid:\t{2}\n"
                            "Uid:\t{3}\t{3}\t{3}\t{3}\nGid:\t{3}\t{3}\t{3}\t{3}\nNStgid:\t{4}\nNSpid:\t{4}\n"
                            "VmSize:\t{5:8} kB\nVmRSS:\t{6:8} kB\nThreads:\t1",
                            task.name, pid, task.parent_pid, task.uid, pids, resident_kib * 8, resident_kib / 4 * 4));
}

void lay_out_process(const FolderWriter& top, const NodeAtTime& moment, const SimProcess& task,
                     std::vector<Descriptor> descriptors) {
    const int pid = task.holder_pid.value_or(task.pid);
    const FolderWriter folder = top.folder(fmt::format("proc/{}", pid));
    lay_out_accounting(folder, moment, task, pid);
    folder.line("comm", task.name);
    folder.line("cgroup", "0::" + task.cgroup);
    folder.literal_link("ns/pid", fmt::format("pid:[{}]", task.container_pid ? 4026532000U + pid : 4026531836U));

    std::string arguments;
    for (const std::string& argument : task.arguments) arguments += argument + '\0';
    folder.bytes("cmdline", arguments);
    std::string variables;
    for (const auto& [name, value] : task.environment) variables += name + '=' + value + '\0';
    folder.bytes("environ", variables);

    descriptors.insert(descriptors.begin(), 3, {"/dev/null"});
    for (int number = 0; Descriptor & descriptor : descriptors) {
        folder.literal_link(fmt::format("fd/{}", number), std::move(descriptor.target));
        folder.bytes(
            fmt::format("fdinfo/{}", number),
            fmt::format("pos:\t0\nflags:\t02100002\nmnt_id:\t25\nino:\t{}\n{}", 500 + number, descriptor.details));
        ++number;
    }
}

/// Only in Linux 6.12 does KFD give a process a PASID, which its runtime's clients then share.
bool gives_pasids(const NodeAtTime& moment, const KfdGpu& gpu) {
    return moment.node.driver == Driver::linux_6_12 || moment.device_of(gpu).model->vendor == Vendor::hygon;
}

Descriptor drm_client(const NodeAtTime& moment, const SimProcess& task, const KfdGpu& gpu, const Use& use, int pasid) {
    // What a client holds merely for being open: its page tables, and the fence buffer that all share.
    constexpr std::uint64_t page_tables_kib = 12, fences_kib = 2048;
    const SimDevice& device = moment.device_of(gpu);
    const bool graphics = task.role == SimProcess::ClientKind::graphics;
    const std::uint64_t kib = bytes_of(use, moment.elapsed) / KiB;
    const bool in_gtt = device.model->is_apu() && !graphics;
    const std::uint64_t vram_kib = std::max(in_gtt ? 0 : kib, page_tables_kib);
    const std::uint64_t gtt_kib = std::max(in_gtt ? kib : 0, fences_kib);
    const int client = (pasid - 32768) * 128 + gpu.node;
    const bool shares_pasid = gives_pasids(moment, gpu) && task.role != SimProcess::ClientKind::agent;
    std::string details =
        fmt::format("drm-driver:\t{}\ndrm-client-id:\t{}\ndrm-pdev:\t{}\npasid:\t{}\n", driver_of(*device.model),
                    client, device.pci.text(), shares_pasid ? pasid : 100'000 + client);
    if (!gives_pasids(moment, gpu)) {
        details += fmt::format(
            "drm-total-gtt:\t{0} KiB\ndrm-resident-gtt:\t{0} KiB\ndrm-total-vram:\t{1} KiB\n"
            "drm-resident-vram:\t{1} KiB\n",
            gtt_kib, vram_kib);
    }
    details += fmt::format(
        "drm-memory-vram:\t{} KiB\ndrm-memory-gtt: \t{} KiB\ndrm-memory-cpu: \t0 KiB\n"
        "drm-shared-vram:\t0 KiB\ndrm-shared-gtt:\t0 KiB\n",
        vram_kib, gtt_kib);
    if (graphics) {
        details +=
            fmt::format("drm-engine-gfx:\t{:.0f} ns\n", (task.age_s + moment.elapsed.count()) * use.load_percent * 1e7);
    }
    return {fmt::format("/dev/dri/renderD{}", gpu.render_minor), std::move(details)};
}

/// KFD keeps these files for each GPU that the process may reach, used or not.
void lay_out_kfd_use(const FolderWriter& record, const NodeAtTime& moment, const KfdGpu& gpu, const Use& use,
                     int& queue) {
    const SimDevice& device = moment.device_of(gpu);
    record.line(fmt::format("vram_{}", gpu.gpu_id), bytes_of(use, moment.elapsed));
    record.line(fmt::format("sdma_{}", gpu.gpu_id), 0);
    record.line(fmt::format("stats_{}/evicted_ms", gpu.gpu_id), 0);
    if (device.model->gfx_target < 100000) {
        record.line(fmt::format("stats_{}/cu_occupancy", gpu.gpu_id),
                    device.model->compute_units / device.partitions * use.load_percent / 100);
    }
    for (int own = 0; own < use.queues; ++own) {
        const FolderWriter folder = record.folder(fmt::format("queues/{}", queue++));
        folder.bytes("gpuid", std::to_string(gpu.gpu_id)); // these three have no newline
        folder.bytes("size", std::to_string(MiB));
        folder.bytes("type", own == 2 ? "1" : "0");
    }
}

bool reaches(const SimProcess& task, const KfdGpu& gpu) {
    if (task.role == SimProcess::ClientKind::graphics) return std::ranges::count(task.uses, gpu.place, &Use::place) > 0;
    return task.permitted.empty() || std::ranges::count(task.permitted, gpu.place) > 0;
}

std::vector<Descriptor> open_gpus(const FolderWriter& top, const NodeAtTime& moment, const SimProcess& task,
                                  int pasid) {
    if (task.role == SimProcess::ClientKind::bystander) return {{"socket:[31007]"}, {"pipe:[31008]"}};
    const auto on_nvidia = [&](const Use& use) {
        return moment.node.devices[use.place.device].model->vendor == Vendor::nvidia;
    };
    if (std::ranges::any_of(task.uses, on_nvidia)) return {{"/dev/nvidiactl"}, {"/dev/nvidia-uvm"}};
    std::vector<Descriptor> descriptors;
    int queue = 0;
    for (const KfdGpu& gpu : moment.kfd_gpus) {
        if (!reaches(task, gpu)) continue;
        const auto found = std::ranges::find(task.uses, gpu.place, &Use::place);
        const Use use = found == task.uses.end() ? Use{} : *found;
        if (task.role == SimProcess::ClientKind::compute) {
            const FolderWriter record = top.at(fmt::format("{}/proc/{}", kfd_path, task.pid));
            if (descriptors.empty()) descriptors.push_back({"/dev/kfd"});
            record.line("pasid", gives_pasids(moment, gpu) ? pasid : 0);
            record.folder("queues");
            lay_out_kfd_use(record, moment, gpu, use, queue);
        }
        descriptors.push_back(drm_client(moment, task, gpu, use, pasid));
    }
    // Graphics libraries duplicate their descriptor, and both name one client.
    if (task.role == SimProcess::ClientKind::graphics && !descriptors.empty())
        descriptors.push_back(descriptors.front());
    return descriptors;
}

} // namespace

void lay_out_tasks(const FolderWriter& top, const NodeAtTime& moment) {
    const SimProcess init{.pid = 1,
                          .parent_pid = 0,
                          .name = "systemd",
                          .arguments = {"/sbin/init"},
                          .cgroup = "/init.scope",
                          .age_s = uptime_at_start_s};
    lay_out_process(top, moment, init, {});
    int pasid = 32769;
    for (const SimProcess& task : moment.node.tasks)
        lay_out_process(top, moment, task, open_gpus(top, moment, task, pasid++));
    if (!moment.node.has_monitoring_agent) return;
    const SimProcess agent{.pid = 2417,
                           .role = SimProcess::ClientKind::agent,
                           .name = "site-exporter",
                           .arguments = {"/usr/local/bin/site-exporter"},
                           .cgroup = "/system.slice/site-exporter.service",
                           .age_s = uptime_at_start_s - 30};
    lay_out_process(top, moment, agent, open_gpus(top, moment, agent, pasid));
}

} // namespace gpuward::sim
