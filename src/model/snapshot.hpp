#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/units.hpp"
#include "model/acknowledged.hpp"
#include "model/adapter.hpp"
#include "model/gpu.hpp"
#include "model/gres.hpp"
#include "model/host_load.hpp"
#include "model/host_settings.hpp"
#include "model/kernel_log.hpp"
#include "model/needs.hpp"
#include "model/past.hpp"
#include "model/process.hpp"

namespace gpuward {

constexpr std::size_t gpu_limit = 1024;
constexpr std::size_t process_limit = 1'000'000;

/// The process behind a lease or a place in the queue.
struct RunOwner {
    std::optional<int> pid{};
    std::optional<std::uint32_t> uid{};
    Reading<std::string> name{};
    Reading<std::string> user{};
};

/// A `gpuward run`, or a caller of the library, that holds GPUs.
struct Lease : RunOwner {
    std::vector<int> gpus{};
    Reading<double> age_s{};
    bool shared = false;
    std::optional<std::uint64_t> promised_bytes{}; // on each GPU, by --min-free
    bool nested = false;
};

struct QueueSize {
    std::size_t waiters = 0;
    double longest_wait_s = 0;
};

enum class AllocationSource : std::uint8_t { slurm, kubelet, lease };

std::string_view name_of(AllocationSource source);

/// GPUs that a job, a pod or a lease has been given, whether or not it uses them.
struct Allocation {
    AllocationSource source = AllocationSource::slurm;
    Ownership owner{};
    std::string user{};      // as user_of names one; empty where it is not known, as for a pod
    std::vector<int> gpus{}; // ascending indexes
};

/// A GPU on the PCI bus that no driver reports: unbound, failed to start, lost, hidden from the caller, or handed to a
/// virtual machine.
struct UnclaimedDevice {
    PciAddress pci;
    Vendor vendor = Vendor::amd;
    std::string driver; // "vfio-pci", or empty for none
};

struct Boot {
    std::string id;                 // differs after each reboot; empty where it is not known
    std::optional<double> uptime_s; // never less than that of any event in the same snapshot
};

/// All that is known of the node at one moment. A part that `needs` does not name was not read.
struct Snapshot {
    std::string host;
    WallTime time;
    bool simulated = false;
    bool read_as_root = true;
    Needs needs = Needs::nothing;           // what was read
    std::vector<std::string> errors;        // what went wrong, for people
    std::vector<std::string> faults;        // those of the errors which prove that GPUs cannot be used
    std::vector<std::string> notes;         // what is worth knowing and is no fault, such as a fallback taken
    bool gpus_complete = true;              // false where a source failed, so that a GPU could be missing from the list
    bool gpus_listed = true;                // false where not even the bus was read, so that no count holds
    Reading<bool> gpus_hidden;              // whether a job or container keeps NVIDIA GPUs from the caller
    bool processes_complete = true;         // false where some could be hidden from the caller
    bool compute_processes_complete = true; // the same, leaving graphics clients aside
    bool graphics_clients_complete = true;  // the same, for graphics clients alone
    bool host_pids_visible = true;          // false inside a PID namespace
    bool own_namespace_complete = false;    // the driver lists our PID namespace's processes, and no others
    std::vector<Gpu> gpus;                  // gpus[i].index == i
    std::vector<UnclaimedDevice> unclaimed; // with Needs::board
    std::vector<Adapter> adapters;          // by PCI address, then by name
    std::optional<Missing> adapters_missing; // why they could not be listed
    std::vector<Process> processes;          // by PID, with those that only opened the driver
    std::vector<Lease> leases;
    std::optional<Missing> leases_missing; // why they could not be read
    QueueSize queue;
    std::vector<Allocation> allocations;
    bool allocations_complete = true; // false where one that is missing may not have ended
    Boot boot;
    HostLoad host_load;
    Reading<HostSettings> host_settings;
    KernelLog kernel_log = KernelLog::none(Missing::invalid, "the kernel's log could not be read");
    Result<Acknowledged> acknowledged;
    Past past;
    Result<std::optional<Gres>> gres;
    std::optional<SelftestRun> selftest; // added by whoever ran one

    /// Whether the caller is not root, or is in a container or a job, so that things can be hidden from it.
    bool is_confined() const { return !read_as_root || !host_pids_visible || gpus_hidden.value_or(false); }
};

std::vector<int> all_indexes(const Snapshot& snapshot);
/// Ascending, and without the ids that no GPU has.
std::vector<int> indexes_of(const Snapshot& snapshot, const std::vector<std::string>& ids);
std::vector<std::string> ids_of(const Snapshot& snapshot, const std::vector<int>& indexes);

/// Whether no process on this GPU could be hidden. The driver does not say which are on one that the caller is denied.
bool lists_every_process_on(const Gpu& gpu, const Snapshot& snapshot);
bool lists_every_process_on(std::span<const int> gpus, const Snapshot& snapshot);

/// The last verdict of the GPU's board in one check of the self-test, or null.
const SelftestRecord* selftest_record_of(const Snapshot& snapshot, const Gpu& gpu, std::string_view check);

/// One line on why a snapshot has no GPU: the sources' errors, or else what was looked for.
std::string explain_no_gpus(const Snapshot& snapshot);

} // namespace gpuward
