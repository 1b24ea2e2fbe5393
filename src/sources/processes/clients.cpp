#include "sources/processes/clients.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

namespace gpuward::sources {
namespace {

using ClientKey = std::pair<int, std::uint64_t>;

ClientKey key_of(int pid, const OpenClient& client) {
    const std::uint64_t identity = client.identity();
    return {client.gpu, identity != 0 ? identity : ~static_cast<std::uint64_t>(pid)};
}

GpuUse* use_on_place(std::vector<GpuUse>& uses, int gpu) {
    const auto found = std::ranges::find(uses, gpu, &GpuUse::gpu);
    return found == uses.end() ? nullptr : &*found;
}

/// Which of one process's clients on one GPU is its runtime's, where no PASID says. The runtime has at most one, which
/// does no work on the kernel's engines and shows about what KFD has counted. A client that was only opened, as AMD's
/// SMI library leaves them, is the last choice: the runtime's shows its peers' memory even where KFD counts none.
const OpenClient* guess_runtime_client(std::span<const OpenClient> clients, std::uint64_t kfd_bytes) {
    const auto unlikeliness = [&](const OpenClient& client) {
        const std::uint64_t bytes = client.vram_bytes.value_or(0);
        return std::tuple(!client.uses_the_gpu(), client.engine_ns > 0,
                          std::max(bytes, kfd_bytes) - std::min(bytes, kfd_bytes));
    };
    const OpenClient& best = *std::ranges::min_element(clients, {}, unlikeliness);
    // Mesa and ROCm can share one client, which then has both.
    const bool shows_kfd_memory = kfd_bytes >= MiB && best.vram_bytes.value_or(0) >= kfd_bytes / 2;
    return best.engine_ns == 0 || shows_kfd_memory ? &best : nullptr;
}

class RuntimeClients {
public:
    RuntimeClients(const Evidence& evidence, const std::map<int, KfdRecord*>& records) {
        for (const auto& [pid, record] : evidence.records) {
            if (record.pasid != 0) pasids_.insert(record.pasid);
        }
        for (const auto& [pid, record] : records) {
            const auto held = evidence.descriptors.find(pid);
            if (held != evidence.descriptors.end()) sort_out(pid, *record, held->second.clients);
        }
    }

    bool has(int pid, const Descriptors& holder, const OpenClient& client) const {
        if (pasids_.contains(client.pasid)) return true;
        if (const auto known = verdicts_.find(key_of(pid, client)); known != verdicts_.end()) return known->second;
        // Inherited from a runtime that has ended, or held by one whose record cannot be told in this namespace.
        return holder.holds_kfd && (pasids_.empty() || client.pasid == 0) && client.engine_ns == 0;
    }

private:
    void sort_out(int pid, KfdRecord& record, std::span<const OpenClient> clients) {
        while (!clients.empty()) {
            const int gpu = clients.front().gpu;
            const auto end = std::ranges::find_if(clients, [&](const OpenClient& other) { return other.gpu != gpu; });
            const std::span on_gpu(clients.begin(), end);
            const GpuUse* use = use_on_place(record.uses, gpu);
            const auto has_pasid = [&](const OpenClient& client) { return client.pasid != 0; };
            const bool pasids_tell = record.pasid != 0 && std::ranges::all_of(on_gpu, has_pasid);
            const OpenClient* runtime = nullptr;
            if (!pasids_tell && !record.uses.empty()) {
                runtime = guess_runtime_client(on_gpu, use != nullptr ? use->memory_bytes.value_or(0) : 0);
            }
            // Even a runtime that has allocated nothing has page tables, which are far smaller than this.
            const auto is_trifle = [&](const OpenClient& client) {
                return !pasids_tell && (record.uses.empty() || !client.uses_the_gpu()) && client.engine_ns == 0 &&
                       client.vram_bytes.value_or(0) < MiB;
            };
            for (const OpenClient& client : on_gpu) {
                verdicts_[key_of(pid, client)] |= &client == runtime || is_trifle(client);
            }
            clients = std::span(end, clients.end());
        }
    }

    std::set<std::uint32_t> pasids_;
    std::map<ClientKey, bool> verdicts_;
};

void add_bytes(Reading<std::uint64_t>& sum, const Reading<std::uint64_t>& more) {
    if (!sum) return;
    sum = more && *more >= (1ULL << 63U) - *sum ? Missing::invalid : more.map([&](auto bytes) { return *sum + bytes; });
}

void add_client(std::vector<GpuUse>& uses, const OpenClient& client, bool counted_already) {
    GpuUse* use = use_on_place(uses, client.gpu);
    if (use == nullptr) {
        use = &uses.emplace_back(GpuUse{.gpu = client.gpu, .memory_bytes = 0, .gtt_bytes = 0, .graphics = true});
    }
    add_bytes(use->memory_bytes, client.vram_bytes);
    add_bytes(use->gtt_bytes, client.gtt_bytes);
    if (counted_already) use->counted_elsewhere_bytes += client.vram_bytes.value_or(0);
    if (!use->memory_bytes) use->counted_elsewhere_bytes = 0;
}

} // namespace

std::map<int, std::vector<int>> holders_by_pasid(const Evidence& evidence) {
    std::map<std::uint32_t, int> record_with; // 0 where several have it
    for (const auto& [pid, record] : evidence.records) {
        if (record.pasid != 0 && !record_with.emplace(record.pasid, pid).second) record_with[record.pasid] = 0;
    }
    std::map<int, std::vector<int>> holders;
    for (const auto& [pid, held] : evidence.descriptors) {
        for (const OpenClient& client : held.clients) {
            const auto record = record_with.find(client.pasid);
            if (record == record_with.end() || record->second == 0) continue;
            auto& pids = holders[record->second];
            if (pids.empty() || pids.back() != pid) pids.push_back(pid);
        }
    }
    return holders;
}

std::optional<int> common_ancestor(const Evidence& evidence, const std::vector<int>& pids) {
    if (pids.size() == 1) return pids.front();
    std::optional<int> ancestor;
    for (const int pid : pids) {
        const auto identity = evidence.identities.find(pid);
        if (identity == evidence.identities.end() || !identity->second.parent_pid) return std::nullopt;
        if (std::ranges::binary_search(pids, *identity->second.parent_pid)) continue;
        if (ancestor) return std::nullopt;
        ancestor = pid;
    }
    return ancestor;
}

std::map<int, std::vector<GpuUse>> graphics_uses(Evidence& evidence, const std::map<int, KfdRecord*>& records,
                                                 const WatchedGpus& gpus) {
    const RuntimeClients runtime(evidence, records);
    std::map<int, std::vector<GpuUse>> uses;
    std::set<ClientKey> counted;

    const auto take = [&](int pid, Descriptors& held, KfdRecord* record) {
        for (OpenClient& client : held.clients) {
            if (!runtime.has(pid, held, client)) {
                client.listed = true;
                std::vector<GpuUse>& own = uses[pid]; // left empty where it has only opened the GPUs
                if (client.uses_the_gpu()) add_client(own, client, !counted.insert(key_of(pid, client)).second);
            } else if (record != nullptr && gpus[client.gpu].shares_system_memory) {
                client.listed = true;
                GpuUse* use = use_on_place(record->uses, client.gpu);
                if (use != nullptr && (client.uses_the_gpu() || !use->gtt_bytes)) use->gtt_bytes = client.gtt_bytes;
            }
        }
    };
    // A shared client counts under a process with a KFD record, or else under the lowest PID. PID 1 comes last: it
    // only stores the descriptors of display servers.
    for (auto& [pid, held] : evidence.descriptors) {
        if (records.contains(pid)) take(pid, held, records.at(pid));
    }
    for (auto& [pid, held] : evidence.descriptors) {
        if (!records.contains(pid) && pid != 1) take(pid, held, nullptr);
    }
    if (evidence.descriptors.contains(1) && !records.contains(1)) take(1, evidence.descriptors.at(1), nullptr);
    return uses;
}

std::vector<int> heirs_of_ended_processes(const Evidence& evidence) {
    std::set<ClientKey> of_the_living;
    for (const auto& [pid, held] : evidence.descriptors) {
        if (!evidence.records.contains(pid)) continue;
        for (const OpenClient& client : held.clients) of_the_living.insert(key_of(pid, client));
    }
    std::vector<int> heirs;
    for (const auto& [pid, held] : evidence.descriptors) {
        const int holder = pid;
        const auto is_shared = [&](const OpenClient& client) { return of_the_living.contains(key_of(holder, client)); };
        if (held.holds_kfd && !evidence.records.contains(pid) && std::ranges::none_of(held.clients, is_shared)) {
            heirs.push_back(pid);
        }
    }
    return heirs;
}

} // namespace gpuward::sources
