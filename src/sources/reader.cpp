#include "sources/reader.hpp"

#include <algorithm>

#include "model/attribution.hpp"
#include "sources/amdgpu/amdgpu_source.hpp"
#include "sources/nvml/bound_devices.hpp"
#include "sources/nvml/nvml_source.hpp"
#include "sources/processes/process_reader.hpp"
#include "sources/smi/smi_source.hpp"

namespace gpuward::sources {
namespace {

/// A process's total, its stray uses and the clients that it shares depend on every GPU. The memory in use on a
/// partition depends only on that partition's file in each process's record.
void read_kernel_processes(Round& round, const std::shared_ptr<ProcessReader>& reader, std::vector<GpuIdentity> gpus) {
    if (round.wants(all_process_needs)) return reader->read_kernel(round, gpus);
    round.once_chosen([reader, all = std::move(gpus)](Round& running, const GpuNeeds& needs) {
        std::vector<GpuIdentity> summed = all;
        std::erase_if(summed, [&](const auto& gpu) { return !wants_any(needs.of(gpu), Needs::partition_use); });
        if (std::ranges::any_of(summed, [](const auto& gpu) { return gpu.partition.has_value(); })) {
            reader->read_kernel(running, summed);
        }
    });
}

} // namespace

struct Reader::Sources {
    SourceChoice choice = SourceChoice::automatic;
    AmdgpuSource amdgpu;
    std::shared_ptr<NvmlSource> nvml;
    SmiSource programs;
    std::shared_ptr<ProcessReader> processes = std::make_shared<ProcessReader>();

    void discover(Round& round) {
        if (choice == SourceChoice::nvidia_smi) round.run("NVIDIA's devices", nvml::account_for_bound_devices);
        if (choice > SourceChoice::sysfs) return programs.read(round, choice, processes);
        const bool has_gpus = amdgpu.read(round, [reader = processes](Round& running, const auto& gpus) {
            read_kernel_processes(running, reader, gpus);
        });
        const bool may_fall_back = choice == SourceChoice::automatic && !has_gpus && round.root().is_machine();
        nvml->read(round, processes, has_gpus, may_fall_back ? fallback() : Round::Task());
    }

    Round::Task fallback() const {
        return [source = programs, reader = processes](Round& round) {
            source.read(round, SourceChoice::automatic, reader);
        };
    }
};

Reader::Reader(Origin origin, os::StuckReaders stuck, std::shared_ptr<nvml::Transcript> record)
    : origin_(std::move(origin)), pool_(std::move(stuck)), sources_(std::make_shared<Sources>()) {
    sources_->choice = origin_.source;
    sources_->nvml = std::make_shared<NvmlSource>(std::move(record));
}

Snapshot Reader::read(const Request& request) {
    const WallTime started = std::chrono::system_clock::now();
    const auto round = std::make_shared<Round>(pool_, origin_.next_root ? origin_.next_root() : origin_.root, request);
    if (round->wants(all_process_needs | Needs::partition_use)) sources_->processes->begin(*round);
    round->run(
        "discovery", [sources = sources_](Round& current) { sources->discover(current); },
        [&](Snapshot& snapshot) {
            snapshot.gpus_complete = snapshot.processes_complete = false;
            snapshot.errors.push_back(fmt::format("listing the GPUs took more than {} s", request.timeout.count()));
        });
    Snapshot snapshot = round->finish();
    attribute_memory(snapshot);
    snapshot.host = origin_.host_name();
    snapshot.time = origin_.time.value_or(started);
    snapshot.simulated = origin_.simulated;
    return snapshot;
}

} // namespace gpuward::sources
