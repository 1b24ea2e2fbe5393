#include "model/wire.hpp"

#include "base/wire.hpp"

namespace gpuward {

static void carry_members(Wire& wire, FirmwareVersion& firmware) {
    wire(firmware.block, firmware.version);
}

static void carry_members(Wire& wire, NamedCount& part) {
    wire(part.name, part.count);
}

static void carry_members(Wire& wire, PeerLink& link) {
    wire(link.peer_id, link.kind, link.weight, link.lanes, link.bandwidth_mb_per_s);
}

static void carry_members(Wire& wire, UnclaimedDevice& device) {
    wire(device.pci, device.vendor, device.driver);
}

static void carry_members(Wire& wire, Gpu& gpu) {
    wire.carry_base<GpuIdentity>(gpu);
    wire.carry_base<GpuNumbers>(gpu);
    wire(gpu.ecc_correctable_by_block, gpu.ecc_uncorrectable_by_block, gpu.ecc_deferred_by_block,
         gpu.link_received_bytes_by_port, gpu.link_sent_bytes_by_port);
    wire(gpu.name, gpu.uuid, gpu.device_uuid, gpu.architecture, gpu.serial, gpu.part_number, gpu.vbios_version,
         gpu.driver_version, gpu.compute_partition, gpu.memory_partition, gpu.performance_level, gpu.compute_mode,
         gpu.local_cpus, gpu.recovery_action, gpu.fabric_state, gpu.fabric_health, gpu.trouble, gpu.firmware, gpu.peers,
         gpu.pci_route);
}

static void carry_members(Wire& wire, Gid& gid) {
    wire(gid.index, gid.address, gid.type);
}

static void carry_members(Wire& wire, Port& port) {
    wire(port.number, port.state, port.link_layer, port.rate_gbit_per_s, port.errors, port.is_at_ceiling,
         port.sent_bytes, port.received_bytes, port.gids);
}

static void carry_members(Wire& wire, Adapter& adapter) {
    wire(adapter.name, adapter.pci, adapter.pci_route, adapter.numa_node, adapter.driver, adapter.model,
         adapter.firmware_version, adapter.virtual_function, adapter.pcie_width, adapter.pcie_speed_gt_per_s,
         adapter.ports_missing, adapter.ports, adapter.serves_gpus, adapter.gpus);
}

static void carry_members(Wire& wire, CounterRecord& counter) {
    wire(counter.last, counter.rises, counter.has_hit_ceiling);
}

static void carry_members(Wire& wire, PortRecord& port) {
    wire(port.adapter, port.pci, port.model, port.number, port.is_expected, port.gpu_ids, port.best, port.accepted,
         port.counters, port.log_sequence, port.logged_fault, port.logged_fault_is_fatal);
}

static void carry_members(Wire& wire, Ownership& owner) {
    wire(owner.slurm_job, owner.slurm_step, owner.slurm_sluid, owner.pod_uid, owner.pod_name, owner.pod_namespace,
         owner.container_id, owner.job_from_environment, owner.container_is_claim, owner.unknown);
}

static void carry_members(Wire& wire, InnerWork& work) {
    wire(work.slurm_job, work.slurm_step, work.slurm_sluid, work.pod_uid, work.container_id);
}

static void carry_members(Wire& wire, Process& process) {
    wire.carry_base<ProcessNumbers>(process);
    wire(process.name, process.user, process.command, process.script, process.owner, process.inner_work, process.gpus);
}

static void carry_members(Wire& wire, Lease& lease) {
    wire(lease.gpus, lease.pid, lease.uid, lease.name, lease.user, lease.age_s, lease.shared, lease.promised_bytes,
         lease.nested);
}

static void carry_members(Wire& wire, Allocation& allocation) {
    wire(allocation.source, allocation.owner, allocation.user, allocation.gpus);
}

static void carry_members(Wire& wire, kernel::Culprit& culprit) {
    wire(culprit.name, culprit.pid);
}

static void carry_members(Wire& wire, LogMark& mark) {
    wire(mark.sequence, mark.saved_line, mark.saved_repeats);
}

static void carry_members(Wire& wire, AcknowledgedDevice& one) {
    wire(one.uuid, one.boot, one.gpus, one.numbers, one.log);
}

static void carry_members(Wire& wire, Acknowledged& all) {
    wire(all.time, all.boot, all.whole_node, all.devices, all.without_driver, all.log);
}

static void carry_members(Wire& wire, Incident& incident) {
    wire(incident.kind, incident.time, incident.boot, incident.uptime_s, incident.user, incident.process, incident.line,
         incident.xid);
}

static void carry_members(Wire& wire, SelftestRecord& record) {
    wire(record.check, record.time, record.verdict, record.rule, record.message);
}

static void carry_members(Wire& wire, TrialStop& stop) {
    wire(stop.kind, stop.message, stop.action);
}

void carry_members(Wire& wire, TrialResult& result) {
    wire(result.trial, result.gpu, result.peer, result.setup, result.is_done, result.left_out, result.wrong,
         result.stop, result.speed, result.earlier_speed, result.bytes, result.free_bytes, result.steps, result.units,
         result.units_seen);
}

static void carry_members(Wire& wire, Board& board) {
    wire(board.number, board.uuid, board.serial, board.slot, board.is_expected, board.is_lost, board.is_in_trouble,
         board.uncorrectable, board.incidents, board.lost_in_boot, board.selftests);
}

void carry_members(Wire& wire, PastEvent& event) {
    wire(event.kind, event.since, event.time, event.check, event.rule, event.verdict, event.message, event.device,
         event.ids, event.board, event.holder.kind, event.holder.name, event.holder.user, event.pid, event.count,
         event.is_incident, event.source);
}

static void carry_members(Wire& wire, Past& past) {
    wire(past.keeping, past.problem, past.is_writable, past.boards, past.set_aside, past.problems, past.unsaved,
         past.ports, past.unknowns);
}

static void carry_members(Wire& wire, GpuHold& hold) {
    wire(hold.id, hold.start, hold.end, hold.peak_memory_bytes, hold.rank);
}

void carry_members(Wire& wire, Stretch& one) {
    wire(one.id, one.is_allocation, one.owner, one.users, one.start, one.end, one.gone_by, one.is_open,
         one.seen_from_start, one.finished, one.holds, one.pids, one.duration_s, one.gpu_seconds, one.mean_busy_percent,
         one.peak_busy_percent, one.idle_percent, one.energy_j, one.peak_memory_bytes, one.shared, one.allocated_ids,
         one.faults);
}

static void carry_members(Wire& wire, RecordedGpu& gpu) {
    wire(gpu.id, gpu.index, gpu.memory_total_bytes, gpu.sees_all);
}

void carry_members(Wire& wire, Recording& recording) {
    wire(recording.id, recording.start, recording.end, recording.next_within, recording.gpus);
}

void carry_members(Wire& wire, Frame& frame) {
    wire(frame.recording, frame.first, frame.last, frame.length, frame.gpus, frame.shares);
}

static void carry_members(Wire& wire, GresGpu& gpu) {
    wire(gpu.files, gpu.type, gpu.resource);
}

static void carry_members(Wire& wire, Gres& gres) {
    wire(gres.file, gres.gpus, gres.without_file, gres.autodetect);
}

/// A fault's words are views of constants, which have the same addresses in a forked worker.
static void carry_members(Wire& wire, KernelEvent& event) {
    wire(event.from_nvidia, event.pci, event.fault, event.xid, event.cause_xid, event.culprit, event.scope, event.echo,
         event.resets_quietly, event.quote, event.line, event.origin, event.number, event.sequence, event.uptime_s,
         event.cured, event.confirmed, event.is_new, event.job);
}

static void carry_members(Wire& wire, OomKill& kill) {
    wire(kill.sequence, kill.uptime_s, kill.pid, kill.uid, kill.name, kill.owner, kill.at_cgroup_limit);
}

static void carry_members(Wire& wire, KernelLog& log) {
    wire(log.missing, log.problem, log.events, log.last_sequence, log.saved, log.oom_kills, log.adapter_events);
}

static void carry_members(Wire& wire, HostSettings& host) {
    wire(host.is_guest, host.numa_balancing, host.huge_pages, host.locked_memory_bytes, host.may_lock_any_memory,
         host.amd_peer_memory, host.nvidia_peer_memory, host.iommu, host.acs_redirects);
}

static void carry_members(Wire& wire, Snapshot& snapshot) {
    wire(snapshot.host, snapshot.time, snapshot.simulated, snapshot.needs, snapshot.errors, snapshot.faults,
         snapshot.notes, snapshot.gpus_hidden, snapshot.gpus_complete, snapshot.processes_complete,
         snapshot.host_pids_visible, snapshot.own_namespace_complete, snapshot.gpus, snapshot.unclaimed,
         snapshot.processes, snapshot.read_as_root, snapshot.compute_processes_complete,
         snapshot.graphics_clients_complete, snapshot.leases, snapshot.boot.id, snapshot.boot.uptime_s,
         snapshot.kernel_log, snapshot.acknowledged, snapshot.past, snapshot.gres, snapshot.host_load,
         snapshot.gpus_listed, snapshot.allocations, snapshot.allocations_complete, snapshot.leases_missing,
         snapshot.queue, snapshot.adapters, snapshot.adapters_missing, snapshot.host_settings);
}

std::string encode_snapshot(const Snapshot& snapshot) {
    std::string bytes;
    bytes.reserve(snapshot.gpus.size() * sizeof(Gpu) + snapshot.processes.size() * sizeof(Process));
    Wire wire(bytes);
    wire(const_cast<Snapshot&>(snapshot));
    return bytes;
}

Snapshot decode_snapshot(std::string_view bytes) {
    return from_wire<Snapshot>(bytes);
}

} // namespace gpuward
