#include "sources/nvml/nvml_source.hpp"

#include <algorithm>
#include <cerrno>

#include "model/gpu_fields.hpp"
#include "sources/capture/manifest.hpp"
#include "sources/nvml/backend.hpp"
#include "sources/nvml/bound_devices.hpp"
#include "sources/nvml/gpu_reader.hpp"
#include "sources/nvml/transcript.hpp"
#include "sources/pci/pci_device.hpp"
#include "sources/pci/unclaimed.hpp"

namespace gpuward::sources {
namespace nvml {
namespace {

bool has_driver(const os::Folder& root) {
    return root.exists(driver_folder) || root.exists("proc/driver/nvidia");
}

bool has_any_sign(const os::Folder& root) {
    if (has_driver(root) || root.exists("dev/nvidiactl") || root.exists("dev/dxg")) return true;
    return std::ranges::count(find_unclaimed(root, {}), Vendor::nvidia, &UnclaimedDevice::vendor) > 0;
}

/// Other failures may come from how the caller was set up, and prove nothing about the GPUs.
bool proves_gpus_unusable(int code) {
    return code == status::lib_rm_version_mismatch || code == status::gpu_is_lost || code == status::reset_required ||
           code == status::insufficient_power || code == status::irq_issue;
}

void report_no_start(Round& round, int code, bool other_gpus, bool any_bound) {
    const os::Folder& root = round.root();
    const std::string message = "NVIDIA (NVML): " + describe_status(code);
    if (any_bound && proves_gpus_unusable(code)) return round.report_fault(message);
    // The list is then empty but complete, and the comparison with the PCI bus finds the GPUs that it lacks.
    if (any_bound && code == status::gpu_not_found) return round.report_error("NVIDIA (NVML): no GPU was found");
    if (code != status::library_not_found) return round.report_failure(message);
    // A container that was given only the other vendor's GPUs still sees the host's driver.
    if (other_gpus && !root.exists("dev/nvidiactl")) return round.note(message);
    if (has_driver(root) || root.exists("dev/nvidiactl")) round.report_failure(message);
}

void finish_snapshot(Snapshot& snapshot, const Session& session) {
    if (wants_any(snapshot.needs, Needs::topology)) connect_peers(snapshot.gpus, session.wiring);
    const auto is_silent = [](const Gpu& gpu) {
        return gpu.source == GpuSource::nvml && gpu.state != GpuState::active;
    };
    if (wants_any(snapshot.needs, all_process_needs) && std::ranges::any_of(snapshot.gpus, is_silent))
        snapshot.processes_complete = false;
}

} // namespace
} // namespace nvml

NvmlSource::NvmlSource(std::shared_ptr<nvml::Transcript> record) : record_(std::move(record)) {}

void NvmlSource::read(Round& round, std::shared_ptr<ProcessReader> processes, bool other_gpus, Round::Task if_none) {
    if (other_gpus && !nvml::has_driver(round.root())) return;
    const auto task = [self = shared_from_this(), processes = std::move(processes), other_gpus,
                       if_none = std::move(if_none)](Round& running) {
        if (!self->read_all(running, processes, other_gpus) && if_none) if_none(running);
    };
    round.run("nvml", task, [request = round.request()](Snapshot& snapshot) {
        snapshot.gpus_complete = snapshot.processes_complete = false;
        snapshot.errors.push_back("NVIDIA (NVML): the driver " + nvml::describe_slow_start(request.start_timeout()));
    });
}

/// A saved tree is never mixed with this machine's GPUs. A plain folder may be the host's files inside a container.
std::shared_ptr<nvml::Backend> NvmlSource::backend_for(Round& round) {
    const os::Folder& root = round.root();
    const auto text = root.is_machine() ? tl::unexpected(ENOENT)
                                        : root.read(nvml::transcript_path + 1, os::ReadMode::to_end, 64 * MiB);
    if (!text && (text.error() == ENOENT || text.error() == ENOTDIR)) {
        if (!root.is_machine() && (root.exists(manifest_path + 1) || !nvml::has_any_sign(root))) return nullptr;
        if (!library_) library_ = nvml::make_library();
        return library_;
    }
    auto transcript =
        text ? nvml::Transcript::parse(*text) : fail_system(text.error(), "cannot read the NVML transcript");
    if (!transcript) round.report_failure(transcript.error().message);
    return transcript.value_or(nullptr);
}

/// Starting NVML wakes every NVIDIA GPU, such as a laptop's.
bool NvmlSource::list_if_asleep(Round& round, const std::vector<PciAddress>& bound) {
    const auto sleeps = [&](const PciAddress& pci) {
        const auto folder = round.root().open(pci_folder(pci));
        return folder && is_suspended(*folder);
    };
    if (bound.empty() || !std::ranges::all_of(bound, sleeps)) return false;
    for (const PciAddress& pci : bound) {
        Gpu gpu{
            GpuIdentity{.vendor = Vendor::nvidia, .source = GpuSource::nvml, .state = GpuState::asleep, .pci = pci}};
        if (round.wants(Needs::name)) {
            gpu.name = round.root().read_unsigned(pci_folder(pci) + "/device", 16).map([&](std::uint64_t id) {
                return names_.find(round.root(), Vendor::nvidia, static_cast<std::uint32_t>(id), std::nullopt);
            });
        }
        nvml::read_pci_facts(round.root(), round.request().needs, gpu);
        gpu.uuid = Missing::asleep;
        mark_unread(gpu, without(round.request().needs, Needs::runtime_index), Missing::asleep);
        round.add_gpus({std::move(gpu)});
    }
    return true;
}

std::vector<Gpu> NvmlSource::expected_at(unsigned index, const std::optional<PciAddress>& pci) {
    const std::lock_guard lock(mutex_);
    const auto seen = last_seen_.find(static_cast<int>(index));
    if (seen != last_seen_.end() && (!pci || seen->second.front().pci == pci)) return seen->second;
    Gpu gpu{GpuIdentity{.vendor = Vendor::nvidia, .source = GpuSource::nvml, .pci = pci}};
    gpu.vendor_index = static_cast<int>(index);
    return {gpu};
}

void NvmlSource::remember(const std::vector<Gpu>& gpus) {
    const std::lock_guard lock(mutex_);
    last_seen_[*gpus.front().vendor_index] = gpus;
}

bool NvmlSource::read_all(Round& round, std::shared_ptr<ProcessReader> processes, bool other_gpus) {
    using namespace nvml;
    const std::vector<PciAddress> bound = bound_devices(round.root());
    if (list_if_asleep(round, bound)) return true;
    auto backend = backend_for(round);
    if (!backend) return false;
    if (record_) backend = recording(std::move(backend), record_);

    account_for_bound_devices(round);
    Answer count;
    round.while_starting([&] {
        count = backend->ask({}, {Topic::start});
        if (count) count = backend->ask({}, {Topic::count});
    });
    if (!count) report_no_start(round, count.status, other_gpus, !bound.empty());
    const std::uint64_t gpus = NvmlDevice::number_in(count).value_or(0);
    if (gpus > gpu_limit) round.report_failure(fmt::format("NVML lists {} GPUs; the limit is {}", gpus, gpu_limit));
    if (gpus == 0 || gpus > gpu_limit) return false;

    const auto session = std::make_shared<Session>(Session{backend, std::move(processes), {}, {}});
    if (round.wants(Needs::firmware | Needs::runtime_index | all_process_needs)) {
        const Answer version = backend->ask({}, {Topic::driver_version});
        session->driver_version = version ? Reading(version.text) : missing_for_status(version.status);
    }
    round.at_end([session](Snapshot& snapshot) { finish_snapshot(snapshot, *session); });
    const auto read = [self = shared_from_this(), session](Round& running, const GpuNeeds& needs, std::vector<Gpu>& own,
                                                           const auto& publish) {
        read_gpu(running, *session, needs.of_device(own), own, [&] {
            if (own.front().trouble.empty()) self->remember(own);
            publish();
        });
    };
    for (unsigned index = 0; index < gpus; ++index) {
        const auto pci = bound.size() == gpus ? std::optional(bound[index]) : std::nullopt;
        round.read_device(expected_at(index, pci), read, fmt::format("nvml {}", index));
    }
    return true;
}

} // namespace gpuward::sources
