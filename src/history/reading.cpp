#include "history/reading.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "history/recorder.hpp"
#include "store/readings.hpp"
#include "store/schema.hpp"
#include "store/store.hpp"
#include "store/stretches.hpp"

namespace gpuward::history {
namespace {

std::vector<std::string> folders_to_read(const sources::Origin& origin) {
    std::vector<std::string> folders;
    if (const auto folder = sources::state_folder_for(origin)) folders.push_back(*folder);
    if (!origin.folder.empty()) folders.push_back(origin.folder + sources::usual_state_folder);
    const bool may_have_own = origin.root.is_machine() && own_variable("GPUWARD_STATE_DIR").value_or("").empty();
    // After su or sudo, HOME can still be that of another user.
    const auto own = may_have_own ? own_state_folder() : std::nullopt;
    if (own && ::faccessat(AT_FDCWD, own->c_str(), X_OK, AT_EACCESS) == 0) folders.push_back(*own);
    return folders;
}

bool is_running(const Recording& recording, WallTime now) {
    return recording.next_within > Seconds(0) && shifted(recording.end, recording.next_within) >= now;
}

/// Under another partition mode, the recording covers the GPU if it covers all of its device.
bool covers(const Recording& recording, const std::string& id) {
    const auto own = std::ranges::find(recording.gpus, id, &RecordedGpu::id);
    if (own != recording.gpus.end()) return own->sees_all;
    bool has_device = false;
    for (const RecordedGpu& gpu : recording.gpus) {
        if (device_of(gpu.id) != device_of(id)) continue;
        if (!gpu.sees_all) return false;
        has_device = true;
    }
    return has_device;
}

} // namespace

Result<> with_history(const sources::Origin& origin, const std::function<Result<>(const OpenHistory&)>& read) {
    const std::vector<std::string> folders = folders_to_read(origin);
    // A store with samples comes before one that only checks and hooks have written.
    for (const bool needs_samples : {true, false}) {
        for (const std::string& folder : folders) {
            std::optional<Result<>> answer;
            auto opened = store::Store(folder, store::Store::Access::read).read([&](store::Database& database) {
                if (needs_samples && !database.one<int>("SELECT 1 FROM recordings")) return;
                answer = read({database, std::chrono::system_clock::now()});
            });
            if (!opened && opened.error().system_code != ENOENT) return opened;
            if (answer) return *answer;
        }
    }
    return store::Database::in_memory().and_then([&](store::Database database) {
        store::create_schema(database);
        database.run("BEGIN");
        if (origin.simulate_past) origin.simulate_past(database);
        auto answer = read({database, std::chrono::system_clock::now(), origin.simulate_past != nullptr});
        return database.take_status().and_then([&] { return answer; });
    });
}

void bring_up_to_date(Stretch& stretch, const std::vector<Recording>& recordings, WallTime now) {
    if (!stretch.is_open) return;
    const auto is_live = [&](const Recording& recording) { return is_running(recording, now); };
    stretch.is_open = is_kept_by_hooks(stretch) || std::ranges::any_of(recordings, is_live);
    if (!stretch.is_open) return;
    for (GpuHold& hold : stretch.holds) {
        if (hold.end == stretch.end) hold.end = std::max(hold.end, now);
    }
    stretch.end = stretch.gone_by = std::max(stretch.end, now);
}

std::vector<Gap> gaps_in(const std::vector<Recording>& recordings, const std::vector<std::string>& ids, WallTime since,
                         WallTime until, WallTime now) {
    std::vector<Gap> gaps;
    for (const std::string& id : ids) {
        const auto add = [&](WallTime start, WallTime end) {
            auto same =
                std::ranges::find_if(gaps, [&](const Gap& gap) { return gap.start == start && gap.end == end; });
            if (same == gaps.end()) same = gaps.insert(same, {start, end});
            same->ids.push_back(id);
        };
        std::optional<WallTime> covered_until;
        for (const Recording& recording : recordings) {
            const WallTime end = is_running(recording, now) ? std::max(now, recording.end) : recording.end;
            if (end < since || recording.start > until || !covers(recording, id)) continue;
            if (recording.start > covered_until.value_or(since)) add(covered_until.value_or(since), recording.start);
            covered_until = std::max(covered_until.value_or(end), end);
        }
        if (!covered_until || *covered_until < until) add(covered_until.value_or(since), until);
    }
    std::ranges::stable_sort(gaps, {}, &Gap::start);
    return gaps;
}

std::vector<Tenancy> tenancies_of(const Stretch& stretch, const std::function<bool(const GpuHold&)>& counts) {
    std::vector<Tenancy> tenancies;
    for (const GpuHold& hold : stretch.holds) {
        if (!counts(hold)) continue;
        auto same = std::ranges::find_if(
            tenancies, [&](const Tenancy& one) { return one.start == hold.start && one.end == hold.end; });
        if (same == tenancies.end()) {
            same = tenancies.insert(same, {stretch.owner,
                                           stretch.users,
                                           {},
                                           hold.start,
                                           hold.end,
                                           stretch.is_open && hold.end == stretch.end,
                                           stretch.is_allocation,
                                           0});
        }
        same->ids.push_back(hold.id);
        // The GPUs need not have had their peaks at one time, and together never had more than the stretch's.
        const auto add_peak = [&](std::uint64_t sum) {
            return std::min(sum + *hold.peak_memory_bytes, stretch.peak_memory_bytes.value_or(UINT64_MAX));
        };
        same->peak_memory_bytes =
            hold.peak_memory_bytes ? same->peak_memory_bytes.map(add_peak) : hold.peak_memory_bytes;
    }
    return tenancies;
}

Seconds overlap(WallTime start, WallTime end, WallTime other_start, WallTime other_end) {
    return std::max(Seconds(0), Seconds(std::min(end, other_end) - std::max(start, other_start)));
}

std::string job_of_step(std::string_view typed) {
    typed = trim(typed);
    return std::string(take_until(typed, '.'));
}

} // namespace gpuward::history
