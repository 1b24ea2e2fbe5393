#include "model/wire.hpp"

#include <type_traits>

namespace gpuward {
namespace {

/// Walks a value, either appending it to `out` or filling it from `in`.
class Wire {
public:
    explicit Wire(std::string& out) : out_(&out) {}
    explicit Wire(std::string_view in) : in_(in) {}

    template <class... Values>
    void operator()(Values&... values) {
        (carry(values), ...);
    }

private:
    void carry_bytes(void* bytes, std::size_t size) {
        if (out_ != nullptr) {
            out_->append(static_cast<const char*>(bytes), size);
        } else {
            in_.remove_prefix(in_.copy(static_cast<char*>(bytes), size));
        }
    }

    template <class Container>
    void carry_size(Container& container) {
        auto size = static_cast<std::uint32_t>(container.size());
        carry(size);
        if (out_ == nullptr) container.resize(size);
    }

    /// By way of a copy, since a base's padding may hold members of the struct derived from it.
    template <class Base, class Derived>
    void carry_base(Derived& derived) {
        Base base = derived;
        carry(base);
        if (out_ == nullptr) static_cast<Base&>(derived) = base;
    }

    template <class Plain>
        requires std::is_trivially_copyable_v<Plain>
    void carry(Plain& value) {
        carry_bytes(&value, sizeof value);
    }

    template <class T>
        requires(!std::is_trivially_copyable_v<T>)
    void carry(Reading<T>& reading) {
        bool known = reading.known();
        Missing reason = reading.reason();
        (*this)(known, reason);
        if (out_ != nullptr) {
            if (known) carry(const_cast<T&>(*reading));
            return;
        }
        T value;
        if (known) carry(value);
        reading = known ? Reading<T>(std::move(value)) : reason;
    }

    template <class T>
    void carry(std::vector<T>& items) {
        carry_size(items);
        for (T& item : items) carry(item);
    }

    template <class T>
        requires(!std::is_trivially_copyable_v<T>)
    void carry(std::optional<T>& maybe) {
        bool is_there = maybe.has_value();
        carry(is_there);
        if (is_there && out_ == nullptr) maybe.emplace();
        if (maybe) carry(*maybe);
    }

    template <class T>
    void carry(Result<T>& result) {
        bool has_value = result.has_value();
        carry(has_value);
        if (!has_value && out_ == nullptr) result = Failure(Error{});
        if (has_value) return carry(*result);
        (*this)(result.error().message, result.error().system_code);
    }

    template <class T>
    void carry(std::map<std::string, T, std::less<>>& map) {
        std::vector<std::pair<std::string, T>> entries(map.begin(), map.end());
        carry_size(entries);
        for (auto& [key, value] : entries) (*this)(key, value);
        if (out_ == nullptr) map.insert(entries.begin(), entries.end());
    }

    void carry(std::string& text) {
        carry_size(text);
        carry_bytes(text.data(), text.size());
    }

    void carry(FirmwareVersion& firmware) { (*this)(firmware.block, firmware.version); }
    void carry(PeerLink& link) { (*this)(link.peer_id, link.kind, link.weight, link.lanes, link.bandwidth_mb_per_s); }
    void carry(UnclaimedDevice& device) { (*this)(device.pci, device.vendor, device.driver); }

    void carry(Gpu& gpu) {
        carry_base<GpuIdentity>(gpu);
        carry_base<GpuNumbers>(gpu);
        (*this)(gpu.name, gpu.uuid, gpu.device_uuid, gpu.architecture, gpu.serial, gpu.part_number, gpu.vbios_version,
                gpu.driver_version, gpu.compute_partition, gpu.memory_partition, gpu.performance_level,
                gpu.compute_mode, gpu.local_cpus, gpu.recovery_action, gpu.fabric_state, gpu.fabric_health, gpu.trouble,
                gpu.firmware, gpu.peers);
    }

    void carry(Ownership& owner) {
        (*this)(owner.slurm_job, owner.slurm_step, owner.slurm_sluid, owner.pod_uid, owner.pod_name,
                owner.pod_namespace, owner.container_id, owner.job_from_environment, owner.container_is_claim,
                owner.unknown);
    }

    void carry(InnerWork& work) {
        (*this)(work.slurm_job, work.slurm_step, work.slurm_sluid, work.pod_uid, work.container_id);
    }

    void carry(Process& process) {
        carry_base<ProcessNumbers>(process);
        (*this)(process.name, process.user, process.command, process.owner, process.inner_work, process.gpus);
    }

    void carry(Lease& lease) {
        (*this)(lease.gpus, lease.pid, lease.uid, lease.name, lease.user, lease.age_s, lease.shared);
    }
    void carry(kernel::Culprit& culprit) { (*this)(culprit.name, culprit.pid); }
    void carry(KernelLog& log) { (*this)(log.missing, log.problem, log.events, log.last_sequence, log.saved); }
    void carry(LogMark& mark) { (*this)(mark.sequence, mark.saved_line, mark.saved_repeats); }
    void carry(AcknowledgedDevice& one) { (*this)(one.uuid, one.boot, one.gpus, one.numbers, one.log); }
    void carry(Acknowledged& all) {
        (*this)(all.time, all.boot, all.whole_node, all.devices, all.without_driver, all.log);
    }
    void carry(GresGpu& gpu) { (*this)(gpu.files, gpu.type, gpu.resource); }
    void carry(Gres& gres) { (*this)(gres.file, gres.gpus, gres.without_file, gres.autodetect); }

    /// A fault's words are views of constants, which have the same addresses in a forked worker.
    void carry(KernelEvent& event) {
        (*this)(event.from_nvidia, event.pci, event.fault, event.xid, event.cause_xid, event.culprit, event.scope,
                event.echo, event.resets_quietly, event.quote, event.line, event.origin, event.number, event.sequence,
                event.uptime_s, event.cured, event.confirmed);
    }

    void carry(Snapshot& snapshot) {
        (*this)(snapshot.host, snapshot.time, snapshot.simulated, snapshot.needs, snapshot.errors, snapshot.faults,
                snapshot.notes, snapshot.gpus_hidden, snapshot.gpus_complete, snapshot.processes_complete,
                snapshot.host_pids_visible, snapshot.own_namespace_complete, snapshot.gpus, snapshot.unclaimed,
                snapshot.processes, snapshot.read_as_root, snapshot.compute_processes_complete,
                snapshot.graphics_clients_complete, snapshot.leases, snapshot.boot.id, snapshot.boot.uptime_s,
                snapshot.kernel_log, snapshot.acknowledged, snapshot.gres);
    }

    std::string* out_ = nullptr;
    std::string_view in_;
};

} // namespace

std::string encode_snapshot(const Snapshot& snapshot) {
    std::string bytes;
    bytes.reserve(snapshot.gpus.size() * sizeof(Gpu) + snapshot.processes.size() * sizeof(Process));
    Wire wire(bytes);
    wire(const_cast<Snapshot&>(snapshot));
    return bytes;
}

Snapshot decode_snapshot(std::string_view bytes) {
    Snapshot snapshot;
    Wire wire(bytes);
    wire(snapshot);
    return snapshot;
}

} // namespace gpuward
