#include "sources/processes/clients.hpp"

#include <algorithm>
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

void add_bytes(Reading<std::uint64_t>& sum, const Reading<std::uint64_t>& more) {
    if (!sum) return;
    sum = more && *more >= (1ULL << 63U) - *sum ? Missing::invalid : more.map([&](auto bytes) { return *sum + bytes; });
}

void add_client(std::vector<GpuUse>& uses, const OpenClient& client, bool counted_already) {
    GpuUse* use = use_on_place(uses, client.gpu);
    if (use == nullptr) {
        use = &uses.emplace_back(
            GpuUse{.gpu = client.gpu, .memory_bytes = 0, .gtt_bytes = 0, .engine_ns = 0, .graphics = true});
    }
    add_bytes(use->memory_bytes, client.vram_bytes);
    add_bytes(use->gtt_bytes, client.gtt_bytes);
    // Engine times came with client ids, and an engine that was never used has no line.
    add_bytes(use->engine_ns, client.client_id ? Reading(client.engine_ns) : Missing::unsupported);
    if (counted_already) use->counted_elsewhere_bytes += client.vram_bytes.value_or(0);
    if (!use->memory_bytes) use->counted_elsewhere_bytes = 0;
}

std::map<int, std::vector<int>> holders_by_pasid(const ProcessEvidence& evidence) {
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

} // namespace

ClientRoles::ClientRoles(const ProcessEvidence& evidence, const WatchedGpus& gpus)
    : evidence_(evidence), gpus_(gpus), holders_(holders_by_pasid(evidence)) {
    match_records();
    for (const auto& [pid, record] : evidence.records) {
        if (record.pasid != 0) runtime_pasids_.insert(record.pasid);
    }
    for (const auto& [pid, held] : evidence.descriptors) {
        if (const KfdRecord* record = record_of(pid)) judge_clients(pid, *record, held.clients);
    }
}

void ClientRoles::match_records() {
    if (evidence_.shows_host_pids) {
        for (const auto& [pid, record] : evidence_.records) records_[pid] = &record;
        return;
    }
    std::map<int, int> claims;
    for (const auto& [host_pid, pids] : holders_) {
        if (const auto pid = common_ancestor(evidence_, pids)) {
            inner_pids_[host_pid] = *pid;
            ++claims[*pid];
        }
    }
    // A child that has a record of its own also holds its parent's, and cannot be both.
    std::erase_if(inner_pids_, [&](const auto& match) { return claims[match.second] > 1; });
    for (const auto& [host_pid, pid] : inner_pids_) records_[pid] = &evidence_.records.at(host_pid);
}

const KfdRecord* ClientRoles::record_of(int pid) const {
    const auto found = records_.find(pid);
    return found == records_.end() ? nullptr : found->second;
}

void ClientRoles::judge_clients(int pid, const KfdRecord& record, std::span<const OpenClient> clients) {
    while (!clients.empty()) {
        const int gpu = clients.front().gpu;
        const auto end = std::ranges::find_if(clients, [&](const OpenClient& other) { return other.gpu != gpu; });
        const std::span on_gpu(clients.begin(), end);
        const auto has_pasid = [&](const OpenClient& client) { return client.pasid != 0; };
        const bool pasids_tell = record.pasid != 0 && std::ranges::all_of(on_gpu, has_pasid);
        const OpenClient* runtime = nullptr;
        if (!pasids_tell && !record.uses.empty()) {
            const auto use = std::ranges::find(record.uses, gpu, &GpuUse::gpu);
            runtime = guess_runtime_client(on_gpu, use != record.uses.end() ? use->memory_bytes.value_or(0) : 0);
        }
        // Even a runtime that has allocated nothing has page tables, which are far smaller than this.
        const auto has_only_page_tables = [&](const OpenClient& client) {
            return !pasids_tell && (record.uses.empty() || !client.uses_the_gpu()) && client.engine_ns == 0 &&
                   client.vram_bytes.value_or(0) < MiB;
        };
        for (const OpenClient& client : on_gpu) {
            judged_as_runtimes_[key_of(pid, client)] |= &client == runtime || has_only_page_tables(client);
        }
        clients = std::span(end, clients.end());
    }
}

bool ClientRoles::is_runtimes(int pid, const OpenClient& client) const {
    if (runtime_pasids_.contains(client.pasid)) return true;
    const auto judged = judged_as_runtimes_.find(key_of(pid, client));
    if (judged != judged_as_runtimes_.end()) return judged->second;
    // It was inherited from a runtime that has ended, or is held by one whose record cannot be told in this namespace.
    return evidence_.descriptors.at(pid).holds_kfd && (runtime_pasids_.empty() || client.pasid == 0) &&
           client.engine_ns == 0;
}

std::vector<GpuUse> ClientRoles::compute_uses(const KfdRecord& record) const {
    std::vector<GpuUse> uses = record.uses;
    if (!evidence_.shows_host_pids && !inner_pids_.contains(record.pid)) return uses;
    const int pid = evidence_.shows_host_pids ? record.pid : inner_pids_.at(record.pid);
    if (!evidence_.descriptors.contains(pid)) return uses;
    for (const OpenClient& client : evidence_.descriptors.at(pid).clients) {
        if (!gpus_[client.gpu].shares_system_memory || !is_runtimes(pid, client)) continue;
        GpuUse* use = use_on_place(uses, client.gpu);
        if (use != nullptr && (client.uses_the_gpu() || !use->gtt_bytes)) use->gtt_bytes = client.gtt_bytes;
    }
    return uses;
}

std::map<int, std::vector<GpuUse>> ClientRoles::graphics_uses() const {
    // A shared client counts under a process with a KFD record, or else under the lowest PID. PID 1 comes last,
    // because it only stores the descriptors of display servers.
    std::set<std::pair<int, int>> in_order;
    for (const auto& [pid, held] : evidence_.descriptors) in_order.emplace(record_of(pid) ? 0 : pid != 1 ? 1 : 2, pid);

    std::map<int, std::vector<GpuUse>> uses;
    std::set<ClientKey> counted;
    for (const auto& [rank, pid] : in_order) {
        for (const OpenClient& client : evidence_.descriptors.at(pid).clients) {
            if (is_runtimes(pid, client)) continue;
            std::vector<GpuUse>& own = uses[pid]; // left empty where it has only opened the GPUs
            if (client.uses_the_gpu()) add_client(own, client, !counted.insert(key_of(pid, client)).second);
        }
    }
    return uses;
}

std::vector<std::size_t> ClientRoles::clients_in_use(int pid) const {
    const std::vector<OpenClient>& clients = evidence_.descriptors.at(pid).clients;
    const KfdRecord* record = record_of(pid);
    // In a PID namespace, one client with the record's PASID is what shows that the record is this process's.
    const auto proof = record != nullptr && !evidence_.shows_host_pids
                           ? std::ranges::find(clients, record->pasid, &OpenClient::pasid)
                           : clients.end();
    std::vector<std::size_t> positions;
    for (auto client = clients.begin(); client != clients.end(); ++client) {
        const bool gives_gtt = record != nullptr && gpus_[client->gpu].shares_system_memory;
        if (client == proof || gives_gtt || !is_runtimes(pid, *client)) positions.push_back(client - clients.begin());
    }
    return positions;
}

std::optional<int> common_ancestor(const ProcessEvidence& evidence, const std::vector<int>& pids) {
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

std::vector<int> heirs_of_ended_processes(const ProcessEvidence& evidence) {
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
