#include "model/process_query.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuward {
namespace {

template <class T, class Match>
bool unset_or_any(const std::vector<T>& wanted, Match match) {
    return wanted.empty() || std::ranges::any_of(wanted, match);
}

bool is_in_job(const Ownership& owner, std::string_view wanted) {
    const std::string_view job = take_until(wanted, '.');
    if (job.empty() || (job != owner.slurm_job && !equal_ignoring_case(job, owner.slurm_sluid))) return false;
    return wanted.empty() || wanted == owner.slurm_step || owner.slurm_step.starts_with(std::string(wanted) + '+');
}

bool is_in_container_or_pod(const Ownership& owner, std::string_view start) {
    return owner.container_id.starts_with(start) || owner.pod_uid.starts_with(start) ||
           owner.pod_name.starts_with(start);
}

/// Orders numbers, then text, then what has no value. Job numbers are text, and sort as numbers.
struct SortValue {
    explicit SortValue(const Value& value) : text(as_text(value)) {
        const auto parsed = std::holds_alternative<std::string>(value) ? parse_decimal(text) : as_number(value);
        rank = text.empty() ? 2 : parsed ? 0 : 1;
        number = parsed.value_or(0);
    }

    bool before(const SortValue& other, bool descending) const {
        if (rank != other.rank) return rank < other.rank;
        if (rank == 0) return descending ? number > other.number : number < other.number;
        return descending ? text > other.text : text < other.text;
    }

    std::string text;
    int rank;
    double number;
};

} // namespace

bool ProcessFilter::passes(const Process& process) const {
    const Ownership owner = process.shown_owner();
    const auto is_user = [&](const std::string& user) {
        return (process.user && *process.user == user) || (process.uid && parse_unsigned(user) == *process.uid);
    };
    const auto is_in_container = [&](const std::string& start) {
        return is_in_container_or_pod(owner, start) || is_in_container_or_pod(process.owner, start);
    };
    return unset_or_any(users, is_user) && unset_or_any(containers, is_in_container) &&
           unset_or_any(jobs, [&](const std::string& job) { return is_in_job(owner, job); }) &&
           unset_or_any(pids, [&](int pid) { return process.pid == pid || process.local_pid == pid; });
}

Result<SortKey> parse_sort_key(std::string_view text) {
    const bool directed = text.starts_with('+') || text.starts_with('-');
    const auto field = find_process_field(text.substr(directed ? 1 : 0));
    if (!field) return pass_on(field);
    return SortKey{*field, directed ? text.front() == '-' : !(*field)->unit.empty()};
}

void sort_rows(std::vector<ProcessRow>& rows, std::span<const SortKey> keys) {
    for (std::size_t left = keys.size(); left > 0; --left) {
        const SortKey& key = keys[left - 1];
        std::vector<std::pair<SortValue, ProcessRow>> valued;
        valued.reserve(rows.size());
        for (const ProcessRow& row : rows) valued.emplace_back(SortValue(key.field->get(row)), row);
        std::ranges::stable_sort(valued,
                                 [&](const auto& a, const auto& b) { return a.first.before(b.first, key.descending); });
        std::ranges::transform(valued, rows.begin(), [](const auto& entry) { return entry.second; });
    }
}

} // namespace gpuward
