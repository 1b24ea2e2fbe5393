#include "actions/selftest/record.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "health/findings_record.hpp"
#include "os/files.hpp"
#include "os/worker.hpp"
#include "store/fault_memory.hpp"
#include "store/speeds.hpp"
#include "version.hpp"

namespace gpuward::selftest {
namespace {

constexpr Seconds time_to_recall{3};

/// Nothing for a result that cannot be compared later. Another release may have other kernels.
std::optional<store::SpeedKey> key_of(const TrialResult& result, const Snapshot& snapshot) {
    const Gpu& gpu = snapshot.gpus[result.gpu];
    const Board* board = board_of(snapshot.past.boards, gpu, snapshot.gpus);
    if (board == nullptr || !result.has_passed() || !result.speed) return std::nullopt;
    const TrialKind& kind = kind_of(result.trial);
    const Seconds stress = result.trial == Trial::stress ? snapshot.selftest->stress : Seconds(0);
    return store::SpeedKey{board->number, std::string(kind.check),
                           valid_utf8(fmt::format("{} of {} to {}; {}; {:.0f} W; {:.0f} s; {}", kind.rule, gpu.id(),
                                                  result.peer ? snapshot.gpus[*result.peer].id() : "-", result.setup,
                                                  gpu.power_cap_w.value_or(0), stress.count(), version))};
}

bool names_gpu(const Finding& finding, int gpu) {
    return std::ranges::count(finding.gpus, gpu) > 0;
}

/// Slow results stay out, so that a board's decline does not become its standard.
void record_speeds(store::Database& database, const checks::Report& report) {
    store::SpeedBook book = store::load_speeds(database, report.snapshot);
    for (const TrialResult& result : report.snapshot.selftest->results) {
        const auto key = key_of(result, report.snapshot);
        const auto objects = [&](const Finding& finding) {
            const bool is_about_it =
                names_gpu(finding, result.gpu) || (result.peer && names_gpu(finding, *result.peer));
            return finding.check == kind_of(result.trial).check && is_fault(finding.verdict) && is_about_it;
        };
        if (key && std::ranges::none_of(report.findings, objects)) book.add(*key, *result.speed);
    }
    store::save_speeds(database, report.snapshot, book);
}

void record_verdicts(store::Database& database, const checks::Report& report) {
    const Snapshot& snapshot = report.snapshot;
    store::FaultMemory memory = store::load_memory(database, snapshot);
    for (const Finding& finding : report.findings) {
        if (finding.verdict == Verdict::skip || finding.verdict == Verdict::unknown || finding.remark) continue;
        const SelftestRecord news{finding.check, snapshot.time, finding.verdict, finding.rule,
                                  valid_utf8(finding.message)};
        for (const int gpu : finding.gpus) {
            auto* board = const_cast<Board*>(board_of(memory.boards, snapshot.gpus[gpu], snapshot.gpus));
            if (board == nullptr) continue;
            const auto kept = std::ranges::find(board->selftests, finding.check, &SelftestRecord::check);
            if (kept == board->selftests.end()) {
                board->selftests.push_back(news);
            } else if (news.stands() ||
                       (!kept->stands() && (kept->time != news.time || kept->verdict < news.verdict))) {
                *kept = news;
            }
        }
    }
    store::save_memory(database, snapshot, std::move(memory));
}

} // namespace

void recall_speeds(const sources::Origin& origin, Snapshot& snapshot) {
    const auto folder = sources::state_folder_for(origin);
    if (!folder || snapshot.past.keeping == Past::Keeping::none) return;
    std::vector<TrialResult>& results = snapshot.selftest->results;
    const auto earlier = os::in_worker("reads the history", time_to_recall, [&] {
        store::SpeedBook book;
        return store::Store(*folder, store::Store::Access::read)
            .read([&](store::Database& database) { book = store::load_speeds(database, snapshot); })
            .map([&] {
                return mapped(results, [&](const TrialResult& result) {
                    const auto key = key_of(result, snapshot);
                    return key ? book.usual(*key) : std::nullopt;
                });
            });
    });
    if (!earlier) return os::tell("speeds are not compared with earlier ones: " + earlier.error().message);
    for (std::size_t at = 0; at < results.size(); ++at) results[at].earlier_speed = (*earlier)[at];
}

void record_selftest(const sources::Origin& origin, const checks::Report& report) {
    const Past& past = report.snapshot.past;
    if (!past.is_writable && past.keeping != Past::Keeping::broken) return;
    const auto written = health::write_to_store(origin, [&](store::Database& database) {
        record_speeds(database, report);
        record_verdicts(database, report);
        for (const Finding& finding : report.findings) {
            if (!is_fault(finding.verdict)) continue;
            PastEvent event = health::event_of(finding, report.snapshot);
            event.time = std::chrono::system_clock::now();
            event.source.clear();
            store::add_event(database, event);
        }
    });
    if (!written) os::tell("this self-test is not in the history: " + written.error().message);
}

} // namespace gpuward::selftest
