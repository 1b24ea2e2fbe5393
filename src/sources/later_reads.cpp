#include "sources/later_reads.hpp"

#include <algorithm>
#include <future>

#include "base/text.hpp"
#include "os/worker.hpp"
#include "sources/leases/leases.hpp"
#include "sources/processes/heirs.hpp"

namespace gpuward::sources {
namespace {

constexpr Seconds lease_timeout{1};

/// Nothing where `read` has not ended in time. It may outlive the call, so it must own what it uses.
template <class Read>
auto read_in_time(os::TaskPool& pool, const Request& request, std::string key, Seconds timeout, Read read) {
    const auto task = std::make_shared<std::packaged_task<decltype(read())()>>(std::move(read));
    auto answer = task->get_future();
    os::ask_for_more_time();
    pool.begin(request.single_thread);
    pool.submit(std::move(key), [task] { (*task)(); });
    pool.wait(deadline_after(timeout));
    pool.abandon();
    return answer.wait_for(Seconds(0)) == std::future_status::ready ? std::optional(answer.get()) : std::nullopt;
}

} // namespace

void add_leases(Snapshot& snapshot, os::TaskPool& pool, const Request& request, const std::string& folder,
                const std::shared_ptr<UserNames>& users) {
    std::vector<std::string> ids(snapshot.gpus.size());
    std::ranges::transform(snapshot.gpus, ids.begin(), &Gpu::id);
    auto leases =
        read_in_time(pool, request, "leases", lease_timeout, [folder, ids] { return read_leases(folder, ids); });
    if (!leases) return snapshot.notes.push_back("leases are not shown: reading them took too long");
    snapshot.leases = std::move(*leases);
    bool directory_answers = true;
    for (Lease& lease : snapshot.leases) {
        if (lease.user || !lease.uid) continue;
        const auto look_up = [users, uid = *lease.uid] {
            users->look_up(os::Folder::machine(), uid);
            return true;
        };
        if (directory_answers && !users->is_fresh(*lease.uid))
            directory_answers = read_in_time(pool, request, "lease users", lease_timeout, look_up).has_value();
        lease.user = users->known(*lease.uid).value_or(std::to_string(*lease.uid));
    }
}

void add_heirs(Snapshot& snapshot, os::TaskPool& pool, const os::Folder& root, const Request& request) {
    const auto ids = split(request.gpus, ',');
    std::vector<int> gpus = all_indexes(snapshot);
    std::erase_if(gpus, [&](int gpu) { return std::ranges::count(ids, snapshot.gpus[gpu].id()) == 0; });
    auto processes = read_in_time(pool, request, "heirs", request.timeout, [root, gpus, copy = snapshot]() mutable {
        find_heirs(root, copy, gpus);
        return std::move(copy.processes);
    });
    if (processes) {
        snapshot.processes = std::move(*processes);
    } else {
        snapshot.errors.emplace_back("looking for children that keep a dead process's memory took too long");
    }
}

} // namespace gpuward::sources
