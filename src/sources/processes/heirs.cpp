#include "sources/processes/heirs.hpp"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sources/processes/holdings.hpp"
#include "sources/processes/identity.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::sources {
namespace {

using HeldKind = Holdings::Node::Kind;

/// A living process with /dev/kfd open.
struct KfdHolder {
    int pid = 0;
    os::Folder folder;
    Holdings holdings;
    std::vector<std::pair<Holdings::Node, kernel::DrmClient>> clients{};
};

class HeirSearch {
public:
    HeirSearch(const os::Folder& root, Snapshot& snapshot, const std::vector<int>& gpus)
        : root_(root), snapshot_(snapshot), gpus_(gpus), view_(look_at_proc(root)) {}

    void run() {
        if (!view_.folder || !view_.shows_host_pids || !view_.shows_our_pids) return;
        sort_records();
        if (std::ranges::none_of(ended_, [&](const Process* record) { return is_aimed_at(*record); })) return;
        std::vector<Process> heirs;
        for (const int pid : view_.user_processes().value_or(std::vector<int>{})) {
            if (auto heir = as_heir(pid)) heirs.push_back(std::move(*heir));
        }
        for (Process& heir : heirs) {
            std::erase_if(snapshot_.processes,
                          [&](const Process& row) { return row.pid == heir.pid && row.alive != false; });
            snapshot_.processes.push_back(std::move(heir));
        }
    }

private:
    /// Nothing where it does not have /dev/kfd open; an error where that cannot be told.
    os::Io<std::optional<KfdHolder>> kfd_holder(int pid) const {
        auto folder = view_.folder->open(std::to_string(pid));
        if (!folder) return tl::unexpected(folder.error());
        auto holdings = read_holdings(root_, *folder);
        if (!holdings) return tl::unexpected(holdings.error());
        if (!holdings->has(HeldKind::kfd)) return std::optional<KfdHolder>();
        return std::optional(KfdHolder{pid, std::move(*folder), std::move(*holdings)});
    }

    bool has_record(int pid) const { return root_.exists(fmt::format("sys/class/kfd/kfd/proc/{}", pid)); }

    /// A record whose PID now names a process without /dev/kfd has ended too.
    void sort_records() {
        for (Process& record : snapshot_.processes) {
            if (!record.pid || !has_record(*record.pid)) continue;
            auto holder = record.alive == false ? std::optional<KfdHolder>() : kfd_holder(*record.pid);
            if (!holder) {
                all_records_known_ = false;
            } else if (holder->has_value()) {
                living_.push_back(std::move(**holder));
            } else {
                ended_.push_back(&record);
            }
        }
    }

    bool is_aimed_at(const Process& record) const {
        return std::ranges::any_of(gpus_, [&](int gpu) { return record.use_of(gpu) != nullptr; });
    }

    /// Whether its /dev/kfd could have come from a living process, as a data loader's does.
    bool could_be_a_living_ones(const KfdHolder& child) const {
        const auto is_kfd = [](const Holdings::Node& node) { return node.kind == HeldKind::kfd; };
        if (!all_records_known_ || !root_.is_machine()) return true;
        for (const KfdHolder& parent : living_) {
            for (const Holdings::Node& theirs : parent.holdings.nodes) {
                for (const Holdings::Node& ours : child.holdings.nodes) {
                    if (!is_kfd(theirs) || !is_kfd(ours)) continue;
                    // 0 is the same file, and an error rules nothing out.
                    if (::syscall(SYS_kcmp, child.pid, parent.pid, KCMP_FILE, ours.fd, theirs.fd) <= 0) return true;
                }
            }
        }
        return false;
    }

    bool could_keep(const KfdHolder& child, const Process& record) const {
        const auto shows_no_memory = [&](const GpuUse& use) {
            return std::ranges::any_of(child.clients, [&](const auto& client) {
                return client.first.is_of(snapshot_.gpus[use.gpu]) &&
                       client.second.vram_bytes == Reading<std::uint64_t>(0) &&
                       client.second.gtt_bytes.value_or(0) == 0 && use.memory_bytes.value_or(0) > 0;
            });
        };
        return std::ranges::all_of(record.gpus, [&](const GpuUse& use) {
            return child.holdings.include(snapshot_.gpus[use.gpu]) && !shows_no_memory(use);
        });
    }

    /// The ended records that it may keep: the one with its PASID, or else all that nothing rules out.
    std::vector<Process*> parents_of(const KfdHolder& child) const {
        const auto has_pasid = [&](std::uint32_t pasid) {
            return std::ranges::any_of(child.clients, [&](const auto& client) { return client.second.pasid == pasid; });
        };
        const bool shows_pasids = !child.clients.empty() && !has_pasid(0);
        const bool has_memory = std::ranges::any_of(
            child.clients, [](const auto& client) { return client.second.vram_bytes.value_or(0) > 0; });
        std::vector<Process*> parents;
        for (Process* record : ended_) {
            if (record->pasid != 0 && shows_pasids) {
                if (has_pasid(record->pasid)) return {record};
            } else if (could_keep(child, *record) && !(has_memory && record->gpus.empty())) {
                parents.push_back(record);
            }
        }
        return parents.empty() || could_be_a_living_ones(child) ? std::vector<Process*>{} : parents;
    }

    std::optional<Process> as_heir(int pid) {
        auto child = kfd_holder(pid).value_or(std::nullopt);
        if (!child || has_record(pid)) return std::nullopt;
        Process heir = read_identity(view_, pid, Missing::unsupported, Needs::process_identity, nullptr);
        // The open folder is readable only while its process lasts, so the PID was not reused in between.
        if (heir.alive != true || !child->folder.read("stat")) return std::nullopt;
        const auto hangs = [](const Gpu& gpu) {
            return gpu.state == GpuState::unresponsive || gpu.state == GpuState::resetting;
        };
        // This read could hang with a GPU, and no heir would then be found.
        if (std::ranges::none_of(snapshot_.gpus, hangs))
            child->clients = read_drm_clients(child->folder, child->holdings);
        const std::vector<Process*> parents = parents_of(*child);
        if (parents.empty() || !std::ranges::all_of(parents, [&](auto* record) { return is_aimed_at(*record); })) {
            return std::nullopt;
        }
        heir.pid = pid;
        for (Process* parent : parents) {
            if (!parent->holder_pid) parent->holder_pid = pid;
            for (GpuUse use : parent->gpus) {
                use.counted_elsewhere_bytes = use.memory_bytes.value_or(0);
                if (heir.use_of(use.gpu) == nullptr)
                    heir.gpus.insert(std::ranges::upper_bound(heir.gpus, use.gpu, {}, &GpuUse::gpu), use);
            }
        }
        if (heir.uid) {
            users_.look_up(root_, *heir.uid);
            heir.user = users_.known(*heir.uid);
        }
        return heir;
    }

    const os::Folder& root_;
    Snapshot& snapshot_;
    const std::vector<int>& gpus_;
    ProcView view_;
    UserNames users_;
    std::vector<KfdHolder> living_;
    std::vector<Process*> ended_;
    bool all_records_known_ = true;
};

} // namespace

void find_heirs(const os::Folder& root, Snapshot& snapshot, const std::vector<int>& gpus) {
    HeirSearch(root, snapshot, gpus).run();
}

} // namespace gpuward::sources
