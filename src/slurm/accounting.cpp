#include "slurm/accounting.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "os/child.hpp"
#include "slurm/scontrol.hpp"

namespace gpuward::slurm {
namespace {

constexpr Seconds sacct_time_limit{10};
constexpr std::size_t hosts_of_all_runs_limit = 16 * host_limit;

} // namespace

Result<std::optional<AccountedJob>> parse_accounted_job(std::string_view text, std::string_view job) {
    std::optional<AccountedJob> found;
    std::set<std::string> all;
    std::size_t listed = 0;
    while (!text.empty()) {
        std::string_view line = take_line(text);
        const std::string_view name = take_until(line, '|'), number = take_until(line, '|'), list = trim(line);
        // The number of an array or of a heterogeneous job also brings up the other parts, which are jobs of their own.
        if ((name != job && number != job) || !parse_unsigned(number)) continue;
        if (!found) found = AccountedJob{std::string(name), std::string(number)};
        if (list == "None assigned") continue;
        const auto hosts = expand_host_list(list);
        if (!hosts || !std::ranges::all_of(*hosts, is_host_name)) return fail("sacct gave no list of hosts");
        all.insert(hosts->begin(), hosts->end());
        listed += hosts->size();
        if (all.size() > host_limit) return fail("sacct gave over {} hosts", host_limit);
        if (listed > hosts_of_all_runs_limit)
            return fail("sacct gave over {} hosts for all of the job's runs", hosts_of_all_runs_limit);
    }
    if (all.empty()) return found;
    // Compressing puts n9 before n10.
    auto in_order = expand_host_list(compress_host_list({all.begin(), all.end()}));
    if (!in_order) return fail("sacct gave no list of hosts");
    found->hosts = std::move(*in_order);
    return found;
}

Result<std::optional<AccountedJob>> find_accounted_job(const std::string& job) {
    if (job.empty() || job.find_first_not_of("0123456789_+") != std::string::npos) return std::nullopt;
    const auto sacct = find_slurm_program("sacct");
    if (!sacct) return std::nullopt;
    // Without --duplicates, the node whose fault had the job requeued would be left out.
    const auto outcome =
        os::run_child({.command = {*sacct, "--jobs=" + job, "--allusers", "--allocations", "--duplicates", "--noheader",
                                   "--parsable2", "--format=JobID,JobIDRaw,NodeList"},
                       .deadline = deadline_after(sacct_time_limit)});
    if (!outcome) return pass_on(outcome);
    if (outcome->succeeded()) return parse_accounted_job(outcome->output, job);
    if (contains(outcome->errors, "accounting storage is disabled")) return std::nullopt;
    if (outcome->end == os::ChildOutcome::End::timed_out)
        return fail("sacct did not answer within {}", format_duration(sacct_time_limit));
    if (outcome->end == os::ChildOutcome::End::too_much_output) return fail("sacct printed more than 64 MiB");
    const std::string_view errors = trim(outcome->errors), last_line = errors.substr(errors.rfind('\n') + 1);
    return fail("{}", errors.empty() ? "sacct ended with " + os::describe_end(*outcome) : std::string(last_line));
}

} // namespace gpuward::slurm
