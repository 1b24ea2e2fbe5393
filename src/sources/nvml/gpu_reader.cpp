#include "sources/nvml/gpu_reader.hpp"

#include <algorithm>

#include "model/gpu_fields.hpp"
#include "sources/nvml/process_lists.hpp"
#include "sources/nvml/readings.hpp"
#include "sources/pci/pci_device.hpp"

namespace gpuward::sources::nvml {
namespace {

struct MigDevices {
    std::vector<NvmlDevice> devices;
    std::vector<Gpu> identities;
    std::optional<int> failure; // NVML's status, where some could be missing
};

/// An empty slot, a GPU without MIG and a device that the caller was not given are refused too, and are no fault.
bool may_hide_mig_devices(int code) {
    const Missing reason = missing_for_status(code);
    return code != status::success && reason != Missing::unsupported && reason != Missing::denied;
}

/// Opening a GPU that nothing holds starts it, which is slow.
NvmlDevice open_device(Round& round, Backend& backend, std::vector<Gpu>& gpus, const Round::Publish& publish) {
    const auto expect_trouble = [&](const std::string& trouble) {
        for (Gpu& gpu : gpus) gpu.trouble = trouble;
        publish();
    };
    expect_trouble(describe_slow_start(round.request().start_timeout()));
    std::optional<NvmlDevice> device;
    round.while_starting([&] { device.emplace(backend, Target{static_cast<unsigned>(*gpus.front().vendor_index)}); });
    expect_trouble({});
    return *device; // NOLINT(bugprone-unchecked-optional-access): while_starting always makes the call
}

void identify(NvmlDevice& device, Needs needs, Gpu& gpu) {
    const Answer pci = device.ask({Topic::pci});
    if (const auto address = PciAddress::parse(pci.text)) gpu.pci = address;
    const auto upper_half = [](std::uint64_t ids) { return static_cast<std::uint32_t>(ids >> 16); };
    gpu.pci_device_id = NvmlDevice::number_in(pci, 0).map(upper_half);
    gpu.pci_subsystem_id = NvmlDevice::number_in(pci, 1).map(upper_half);
    gpu.uuid = gpu.device_uuid = device.text(Topic::uuid);
    gpu.nvidia_minor = device.small({Topic::minor});
    // CUDA's order depends on whether the models differ.
    if (!wants_any(needs, Needs::name | Needs::runtime_index)) return;
    gpu.name = device.text(Topic::name);
    const Answer version = device.ask({Topic::compute_capability});
    gpu.architecture = NvmlDevice::number_in(version, 1).map([&](std::uint64_t minor) {
        return fmt::format("sm_{}{}", version.numbers.front(), minor);
    });
}

MigDevices open_mig_devices(NvmlDevice& device, Gpu& whole) {
    constexpr std::uint64_t most_mig_devices = 64;
    MigDevices found;
    const auto ask_number = [&](Topic topic) {
        const Answer answer = device.ask({topic});
        if (may_hide_mig_devices(answer.status)) found.failure = answer.status;
        return NvmlDevice::number_in(answer).value_or(0);
    };
    if (ask_number(Topic::mig_mode) != abi::device_mig_enable) return found;
    whole.compute_partition = std::string("MIG");
    const auto slots = static_cast<int>(std::min(ask_number(Topic::mig_limit), most_mig_devices));
    for (int slot = 0; slot < slots; ++slot) {
        NvmlDevice mig = device.mig_device(slot);
        if (const auto code = mig.failure()) {
            if (may_hide_mig_devices(*code)) found.failure = code;
            continue;
        }
        Gpu& gpu = found.identities.emplace_back(whole);
        gpu.partition = slot;
        gpu.uuid = mig.text(Topic::uuid);
        gpu.mig_gpu_instance = mig.small({Topic::gpu_instance});
        gpu.mig_compute_instance = mig.small({Topic::compute_instance});
        gpu.compute_units = mig.small({Topic::multiprocessors});
        // "NVIDIA A100 MIG 3g.20gb"
        if (whole.name) gpu.name = mig.text(Topic::name).or_else(whole.name);
        found.devices.push_back(mig);
    }
    return found;
}

std::vector<Gpu> with_own_memory(MigDevices& mig, Needs needs, const Gpu& whole) {
    std::vector<Gpu> gpus;
    for (std::size_t position = 0; position < mig.devices.size(); ++position) {
        const Gpu& identity = mig.identities[position];
        Gpu& gpu = gpus.emplace_back(whole);
        static_cast<GpuIdentity&>(gpu) = identity;
        gpu.uuid = identity.uuid;
        gpu.name = identity.name;
        if (wants_any(needs, Needs::memory)) read_memory(mig.devices[position], gpu);
    }
    return gpus;
}

void read_links(Round& round, Session& session, NvmlDevice& device, Needs needs, Gpu& whole) {
    if (wants_any(needs, Needs::traffic)) read_link_traffic(device, whole);
    if (wants_any(needs, Needs::timed_traffic)) {
        whole.pcie_received_bytes_per_s = device.measure({Topic::pcie_throughput, abi::pcie_util_rx_bytes}, 1.0 / KiB);
        whole.pcie_sent_bytes_per_s = device.measure({Topic::pcie_throughput, abi::pcie_util_tx_bytes}, 1.0 / KiB);
    } else {
        whole.pcie_received_bytes_per_s = whole.pcie_sent_bytes_per_s = Missing::unread;
    }
    if (!wants_any(needs, Needs::link_status | Needs::topology)) return;
    if (wants_any(needs, Needs::topology)) read_fabric(device, whole);
    Wiring wiring = read_nvlinks(device, needs, whole);
    if (whole.pci) round.update([&](Snapshot&) { session.wiring[*whole.pci] = std::move(wiring); });
}

void read_processes(Round& round, Session& session, NvmlDevice& device, MigDevices& mig, std::vector<Gpu>& gpus) {
    NvmlProcessList list = list_processes(device, mig.devices, gpus);
    if (round.wants(Needs::process_occupancy)) add_process_loads(device, gpus.front(), list.uses);
    if (session.processes)
        session.processes->add_reported(round, list.uses, pids_of_nvidia_driver(session.driver_version));
    if (!list.failure) return;
    const Missing reason = missing_for_status(*list.failure);
    for (Gpu& gpu : gpus) gpu.memory_unattributed_bytes = reason == Missing::unsupported ? Missing::denied : reason;
    round.update([](Snapshot& snapshot) { snapshot.processes_complete = false; });
    if (device.failure() || reason == Missing::unsupported) return;
    round.report_error(fmt::format("cannot list the processes of GPU {}: {}", gpus.front().device_id(),
                                   describe_status(*list.failure)));
}

void report_trouble(Round& round, int code, std::vector<Gpu>& gpus) {
    const Missing reason = missing_for_status(code);
    for (Gpu& gpu : gpus) {
        gpu.state = reason == Missing::denied ? GpuState::denied : GpuState::unresponsive;
        gpu.trouble = describe_status(code);
        mark_unread(gpu, without(round.request().needs, Needs::runtime_index),
                    reason == Missing::unsupported ? Missing::gone : reason);
    }
    round.report_error(fmt::format("NVIDIA GPU {}: {}", gpus.front().device_id(), describe_status(code)));
}

} // namespace

void read_pci_facts(const os::Folder& root, Needs needs, Gpu& whole) {
    if (!whole.pci || !wants_any(needs, Needs::topology | Needs::pcie)) return;
    const auto folder = root.open(pci_folder(*whole.pci));
    if (folder && wants_any(needs, Needs::topology)) read_locality(*folder, whole);
    if (folder && wants_any(needs, Needs::pcie)) read_aer(*folder, whole);
}

void read_gpu(Round& round, Session& session, Needs needs, std::vector<Gpu>& gpus, const Round::Publish& publish) {
    Gpu whole{GpuIdentity{.vendor = Vendor::nvidia, .source = GpuSource::nvml}};
    whole.pci = gpus.front().pci;
    whole.vendor_index = gpus.front().vendor_index;
    whole.driver_version = session.driver_version;

    NvmlDevice device = open_device(round, *session.backend, gpus, publish);
    identify(device, needs, whole);
    MigDevices mig = open_mig_devices(device, whole);
    gpus = mig.devices.empty() ? std::vector{whole} : mig.identities;
    publish();

    // Starting a GPU has a longer deadline than those who wait for a turn, so it comes first.
    const auto turn = round.take_turn(whole, needs);
    read_pci_facts(round.root(), needs, whole);
    read_readings(device, needs, whole);
    read_links(round, session, device, needs, whole);
    gpus = mig.devices.empty() ? std::vector{whole} : with_own_memory(mig, needs, whole);
    if (wants_any(needs, all_process_needs)) read_processes(round, session, device, mig, gpus);
    if (device.failure() || device.needs_reset()) {
        report_trouble(round, device.failure().value_or(status::reset_required), gpus);
    } else if (mig.failure) {
        round.report_failure(
            fmt::format("cannot list the MIG devices of GPU {}: {}", whole.device_id(), describe_status(*mig.failure)));
    }
}

} // namespace gpuward::sources::nvml
