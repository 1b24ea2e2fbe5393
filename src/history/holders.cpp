#include "history/holders.hpp"

#include <algorithm>
#include <map>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/times.hpp"
#include "history/reading.hpp"
#include "history/totals.hpp"
#include "model/selector.hpp"
#include "store/events.hpp"
#include "store/fault_memory.hpp"
#include "store/readings.hpp"
#include "store/stretches.hpp"

namespace gpuward::history {
namespace {

constexpr std::size_t most_holders = 250'000;
/// A job takes a while to reach its GPUs, and that is not worth a line of its own.
constexpr Seconds usual_start_up{300};

Result<> validate(const HistoryQuery& query) {
    if (!query.at.empty() && !(query.since.empty() && query.until.empty()))
        return fail_usage("give --at for one moment, or --since and --until for a period, not both");
    if (!query.totals_by.empty() && query.totals_by != "user" && query.totals_by != "job")
        return fail_usage("totals are by user or by job, not by '{}'", query.totals_by);
    if (!query.totals_by.empty() && (query.faults || !query.at.empty()))
        return fail_usage("--by adds up a period, so it goes with neither --at nor --faults");
    return {};
}

class HistoryReader {
public:
    HistoryReader(const OpenHistory& history, const HistoryQuery& query, const Snapshot& node, HistoryReport& report)
        : history_(history), database_(history.database), query_(query), node_(node), report_(report) {}

    Result<> read() {
        if (!query_.job.empty())
            named_ = store::stretches_named(database_, WorkloadKind::slurm_job, job_of_step(query_.job));
        if (auto chosen = choose_period(); !chosen) return chosen;
        recordings_ = store::recordings_between(database_, report_.since, history_.now);
        known_boards_ = store::load_memory(database_, node_).boards;
        if (auto chosen = choose_gpus(); !chosen) return chosen;
        report_.gaps =
            gaps_in(recordings_, mapped(report_.gpus, &NamedGpu::id), report_.since, report_.until, history_.now);
        if (report_.gpus.empty()) report_.gaps = {{report_.since, report_.until}};
        if (auto listed = query_.faults ? Result<>() : list_holders(); !listed) return listed;
        list_events();
        list_boards();
        return {};
    }

private:
    Result<> choose_period() {
        const bool is_a_moment = !query_.at.empty();
        const auto period =
            period_of(is_a_moment ? query_.at : query_.since, is_a_moment ? query_.at : query_.until, history_.now);
        if (!period) return pass_on(period);
        report_.since = shifted(period->since ? *period->since : usual_start(period->until), {});
        report_.until = shifted(period->until, {});
        if (!named_.empty() && query_.until.empty() && query_.at.empty() &&
            std::ranges::none_of(named_, &Stretch::is_open))
            report_.until = std::max(report_.since, std::ranges::max(mapped(named_, &Stretch::gone_by)));
        return {};
    }

    WallTime usual_start(WallTime until) const {
        if (!named_.empty()) return std::min(until, named_.front().start);
        const WallTime recently = shifted(until, -std::chrono::days(history_.is_simulated_week ? 7 : 1));
        if (!query_.faults) return recently;
        return std::min(recently, database_.one<WallTime>("SELECT min(time) FROM events").value_or(until));
    }

    Result<> choose_gpus() {
        for (const Gpu& gpu : node_.gpus) report_.gpus.push_back({gpu.id(), gpu.index});
        if (node_.gpus.empty() && !recordings_.empty()) {
            for (const RecordedGpu& gpu : recordings_.back().gpus) report_.gpus.push_back({gpu.id, gpu.index});
        }
        if (query_.gpus.empty()) return {};
        const auto indexes = select_gpus(query_.gpus, node_.gpus);
        if (!indexes) return choose_absent_gpus() ? Result<>() : pass_on(indexes);
        std::erase_if(report_.gpus, [&](const NamedGpu& gpu) { return std::ranges::count(*indexes, *gpu.index) == 0; });
        for (const int index : *indexes) {
            if (const Board* board = board_of(known_boards_, node_.gpus[index], node_.gpus))
                boards_.push_back(board->number);
        }
        return {};
    }

    /// A board that has gone, or a node that is not this one, is named by what the store knows of it.
    bool choose_absent_gpus() {
        const std::vector<NamedGpu> listed = std::exchange(report_.gpus, {});
        for (const std::string_view piece : split(query_.gpus, ',')) {
            const std::string_view word = trim(piece);
            const auto numbers = node_.gpus.empty() ? parse_number_list(word) : std::nullopt;
            const std::size_t before = report_.gpus.size();
            std::ranges::copy_if(listed, std::back_inserter(report_.gpus), [&](const NamedGpu& gpu) {
                return numbers && std::ranges::count(*numbers, *gpu.index) > 0;
            });
            for (const Board& board : known_boards_) {
                if (!names_board(word, board)) continue;
                boards_.push_back(board.number);
                const auto now = std::ranges::find(listed, board.slot, &NamedGpu::id);
                if (!is_chosen(board.slot)) report_.gpus.push_back(now == listed.end() ? NamedGpu{board.slot} : *now);
            }
            if (report_.gpus.size() == before) return false;
        }
        return true;
    }

    void list_boards() {
        for (const Board& board : known_boards_) {
            if (!query_.gpus.empty() && std::ranges::count(boards_, board.number) == 0) continue;
            const auto is_its_incident = [&](const PastEvent& event) {
                return event.board == board.number && event.is_incident;
            };
            BoardRecord& record = report_.boards.emplace_back(
                BoardRecord{board, static_cast<std::size_t>(std::ranges::count_if(report_.events, is_its_incident))});
            for (const NamedGpu& gpu : report_.gpus) {
                if (board.is_expected && !board.is_lost && gpu.index && device_of(gpu.id) == board.slot)
                    record.indexes.push_back(*gpu.index);
            }
        }
    }

    bool is_chosen(const std::string& id) const {
        return query_.gpus.empty() ||
               std::ranges::any_of(report_.gpus, [&](const NamedGpu& gpu) { return stand_for_each_other(gpu.id, id); });
    }

    bool counts(const GpuHold& hold) const {
        return hold.start <= report_.until && hold.end >= report_.since && is_chosen(hold.id);
    }

    bool is_wanted(const Stretch& stretch) const {
        return query_.user.empty() || std::ranges::count(stretch.users, trim(query_.user)) > 0;
    }

    Result<> list_holders() {
        Totals totals(report_);
        const std::vector<Stretch> open = store::open_stretches(database_);
        const auto visit = [&](Stretch& stretch) {
            if (!is_wanted(stretch) || report_.holders.size() > most_holders) return;
            // The store gives a stretch its allocation only when it closes.
            for (const Stretch& other :
                 stretch.is_open && !stretch.is_allocation ? std::span(open) : std::span<const Stretch>()) {
                if (other.is_allocation && other.holder().is(stretch.holder())) stretch.allocated_ids = other.ids();
            }
            bring_up_to_date(stretch, recordings_, history_.now);
            std::vector<const GpuHold*> holds;
            for (const GpuHold& hold : stretch.holds) {
                if (counts(hold)) holds.push_back(&hold);
            }
            if (holds.empty()) return;
            if (!query_.totals_by.empty()) return totals.add(stretch, holds);
            std::ranges::move(tenancies_of(stretch, [&](const GpuHold& hold) { return counts(hold); }),
                              std::back_inserter(report_.holders));
        };
        if (query_.job.empty()) store::visit_stretches(database_, report_.since, report_.until, visit);
        for (Stretch stretch : named_) visit(stretch);
        if (report_.holders.size() > most_holders)
            return fail_usage("that period has over {} holders; ask for a shorter one, or for totals with --by",
                              most_holders);
        report_.totals = totals.result();
        set_used_allocations_apart();
        std::ranges::stable_sort(report_.holders, {},
                                 [](const Tenancy& one) { return std::tie(one.start, one.ids.front()); });
        add_absent_gpus();
        return {};
    }

    /// Where a job used what it was allocated, one line says so, and that is the line of its use.
    void set_used_allocations_apart() {
        std::multimap<std::string, Tenancy> uses;
        for (const Tenancy& one : report_.holders) {
            if (!one.is_allocation)
                uses.emplace(one.holder().name, Tenancy{.ids = one.ids, .start = one.start, .end = one.end});
        }
        for (Tenancy& allocation : report_.holders) {
            if (!allocation.is_allocation) continue;
            const WallTime start = std::max(allocation.start, report_.since),
                           end = std::min(allocation.end, report_.until);
            const auto [first, last] = uses.equal_range(allocation.holder().name);
            Tenancy used = allocation;
            std::erase_if(used.ids, [&, from = first, to = last](const std::string& id) {
                std::optional<Seconds> in_use;
                for (const auto& [name, use] : std::ranges::subrange(from, to)) {
                    if (use.start <= end && use.end >= start && std::ranges::count(use.ids, id) > 0)
                        in_use = in_use.value_or(Seconds(0)) + overlap(start, end, use.start, use.end);
                }
                return !in_use || end - start - *in_use > usual_start_up;
            });
            std::erase_if(allocation.ids, [&](const std::string& id) { return std::ranges::count(used.ids, id) > 0; });
            if (!used.ids.empty()) report_.used_allocations.push_back(std::move(used));
        }
        std::erase_if(report_.holders, [](const Tenancy& one) { return one.ids.empty(); });
    }

    void add_absent_gpus() {
        std::vector<std::string> absent;
        for (const Tenancy& one : report_.holders) {
            std::ranges::copy_if(one.ids, std::back_inserter(absent), [&](const std::string& id) {
                return std::ranges::count(report_.gpus, id, &NamedGpu::id) + std::ranges::count(absent, id) == 0;
            });
        }
        if (absent.empty()) return;
        for (std::string& id : sorted_set(std::move(absent))) report_.gpus.push_back({std::move(id)});
        report_.gaps =
            gaps_in(recordings_, mapped(report_.gpus, &NamedGpu::id), report_.since, report_.until, history_.now);
    }

    void list_events() {
        if (!query_.totals_by.empty()) return;
        // What happened a few minutes before or after a moment is usually why someone asks about it.
        const Seconds margin(query_.at.empty() ? 0 : 300);
        const WallTime since = shifted(report_.since, -margin), until = shifted(report_.until, margin);
        report_.events = query_.job.empty() ? store::events_between(database_, since, until)
                                            : store::events_befalling(database_, named_);
        std::erase_if(report_.events, [&](const PastEvent& event) {
            const bool is_in_time = event.time >= since && event.since <= until;
            const bool is_theirs =
                query_.user.empty() || event.holder.user == trim(query_.user) || event.kind == EventKind::reboot;
            // A board's record goes with it from slot to slot.
            const bool is_of_a_chosen_gpu =
                query_.gpus.empty() || (event.board != 0 && query_.faults && !boards_.empty()
                                            ? std::ranges::count(boards_, event.board) > 0
                                            : event.ids.empty() || std::ranges::any_of(event.ids, [&](const auto& id) {
                                                  return is_chosen(id);
                                              }));
            const bool is_of_no_gpu = event.kind == EventKind::oom_kill && (query_.faults || !query_.gpus.empty());
            return !is_in_time || !is_theirs || !is_of_a_chosen_gpu || is_of_no_gpu;
        });
    }

    const OpenHistory& history_;
    store::Database& database_;
    const HistoryQuery& query_;
    const Snapshot& node_;
    HistoryReport& report_;
    std::vector<Stretch> named_; // those of --job
    std::vector<Recording> recordings_;
    std::vector<Board> known_boards_;
    std::vector<int> boards_; // the numbers of those that --gpus names
};

} // namespace

Result<Period> period_of(const std::string& since, const std::string& until, WallTime now) {
    const auto end = until.empty() ? now : parse_time(until, now);
    if (!end) return pass_on(end);
    if (since.empty()) return Period{std::nullopt, std::min(*end, now)};
    const auto start = parse_time(since, now);
    if (!start) return pass_on(start);
    if (*start > now) return fail_usage("{} is in the future", format_local_time(*start, "%Y-%m-%d %H:%M:%S"));
    if (*start <= *end) return Period{*start, std::min(*end, now)};
    // In "--since 02:00 --until 06:00", typed between the two, the end has not come yet.
    const bool is_bare_clock = parse_time(until, shifted(now, std::chrono::days(1))) != *end && contains(until, ":");
    if (is_bare_clock && !contains(to_lower(until), "day")) return Period{*start, now};
    return fail_usage("--since {} is after --until {}", format_local_time(*start, "%Y-%m-%d %H:%M:%S"),
                      format_local_time(*end, "%Y-%m-%d %H:%M:%S"));
}

bool names_board(std::string_view word, const Board& board) {
    const auto address = PciAddress::parse(word);
    return !word.empty() && ((address && address->text() == board.slot) || equal_ignoring_case(word, board.serial) ||
                             equal_ignoring_case(word, board.uuid));
}

Needs needs_of(const HistoryQuery& query) {
    return selector_needs(query.gpus) | (query.faults ? Needs::board : Needs::nothing);
}

Result<HistoryReport> read_history(const sources::Origin& origin, const HistoryQuery& query, const Snapshot& now) {
    if (auto valid = validate(query); !valid) return pass_on(valid);
    HistoryReport report{.host = origin.host_name(),
                         .simulated = origin.simulated,
                         .is_of_faults = query.faults,
                         .is_of_one_holder = !query.user.empty() || !query.job.empty(),
                         .totals_by = query.totals_by};
    return with_history(origin,
                        [&](const OpenHistory& history) { return HistoryReader(history, query, now, report).read(); })
        .map([&] { return std::move(report); });
}

} // namespace gpuward::history
