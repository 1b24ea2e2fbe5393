#include "base/json.hpp"
#include "pieces.hpp"
#include "render/adapter_views.hpp"
#include "render/check_views.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sources/collector.hpp"

namespace gpuward::fuzz {
namespace {

/// One GPU with its adapter, so that an input is quick. It also has the files that only other nodes would.
std::shared_ptr<os::MemoryFileSystem> small_node() {
    sim::SimNode node = *sim::make_node("mi300x");
    node.devices.resize(1);
    node.tasks.clear();
    const auto files = sim::lay_out(node).files;
    files->remove("/sys/kernel/mm/memory_peers");
    files->remove("/proc/self");
    files->add_folder("/sys/fs/cgroup/kubepods/pod11111111-2222-3333-4444-555555555555");
    files->add_folder("/sys/devices/platform/amdgpu_xcp_1/drm/renderD128");
    for (const char* path : {"/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", "/proc/kallsyms",
                             "/proc/self/limits", "/proc/self/status"})
        files->add_file(path, "");
    return files;
}

} // namespace

/// The readers of adapters, of the host's settings and of the kubelet's checkpoint, and the checks that follow them.
/// A piece takes the place of every file whose path ends in its name.
void fuzz_node_files(std::string_view input) {
    static const auto files = small_node();
    static const auto healthy = files->entries();
    static sources::Collector collector({.root = os::Folder::top_of(files), .simulated = true, .host = "n1"},
                                        sources::Isolation::threads);
    static const auto chosen = *checks::find_checks(std::vector<std::string>{"rdma", "host"});

    std::vector<std::string_view> changed;
    for_each_piece(input, [&](std::string_view name, std::string_view content) {
        const std::string ending = fmt::format("/{}", name);
        for (const auto& [path, file] : healthy) {
            if (file.status.kind != os::FileKind::regular || !path.ends_with(ending)) continue;
            files->add_file(path, std::string(content));
            changed.emplace_back(path);
        }
    });
    if (changed.empty()) return;
    const Needs needs = all_adapter_needs | Needs::host_settings | Needs::allocation_records;
    checks::Report report{*collector.collect({.needs = needs, .timeout = Seconds(60), .single_thread = true})};
    for (const std::string_view path : changed) files->add(path, healthy.find(path)->second);

    const std::vector<int> gpus = all_indexes(report.snapshot);
    report.findings = checks::judge(report.snapshot, gpus, chosen, {});
    if (!parse_json(render::report_json(report))) __builtin_trap();
    if (contains(render::report_text(report, {}) + render::adapters_view(report.snapshot, gpus, {}), "\x1b"))
        __builtin_trap();
}

} // namespace gpuward::fuzz
