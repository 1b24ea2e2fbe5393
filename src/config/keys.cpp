#include "config/keys.hpp"

#include <array>

#include "config/declarations.hpp"

namespace gpuward::config {
namespace {

constexpr std::array general_rows{
    Key{"version", slot_at<&Settings::version>, "The version of this file's format."},
    Key{"read_timeout", slot_at<&Settings::read_timeout>,
        "How long checks, the reaper and the monitor wait for a GPU before it counts as hung."},
    Key{"gcm_folder", slot_at<&Settings::gcm_folder>,
        "Where the real GCM's programs are, for the commands that we do not replace. Empty means PATH."},
    Key{"trust_containers", slot_at<&Settings::trust_containers>,
        "Whether to bill and kill by a Slurm job or pod that is inside a container, which whoever is root there can "
        "forge."},
};

template <auto member>
constexpr Key rules_key(std::string_view name, std::string_view help) {
    return {.name = name, .slot = slot_at<&Settings::policy, member>, .help = help, .tidy = tidy_rule};
}

constexpr std::array policy_rows{
    rules_key<&PolicySettings::fail>("policy.fail", "Checks, or rules such as pcie.width, whose warnings fail."),
    rules_key<&PolicySettings::warn>("policy.warn", "Checks or rules whose failures only warn."),
    rules_key<&PolicySettings::pass>("policy.pass", "Checks or rules whose warnings and failures are shown, and pass."),
    rules_key<&PolicySettings::observe>("policy.observe",
                                        "Checks or rules that keep their verdict, and drain no node."),
    Key{"policy.drain_unknown_after", slot_at<&Settings::policy, &PolicySettings::drain_unknown_after>,
        "The hooks drain a node for a finding that has been unknown for this long."},
    Key{.name = "policy.max_drained_percent",
        .slot = slot_at<&Settings::policy, &PolicySettings::max_drained_percent>,
        .help = "The share of the GPU nodes that may be drained for failures that only the site's settings cause. It "
                "is at least one node, unless it is 0.",
        .most = 100},
};

template <auto member>
constexpr auto in_selftest = slot_at<&Settings::selftest, member>;

constexpr std::array selftest_rows{
    Key{.name = "selftest.quick_stress",
        .slot = in_selftest<&SelftestSettings::quick_stress>,
        .help = "How long the quick level's stress is.",
        .most = longest_stress.count()},
    Key{.name = "selftest.full_stress",
        .slot = in_selftest<&SelftestSettings::full_stress>,
        .help = "How long the full level's stress is.",
        .most = longest_stress.count()},
    Key{.name = "selftest.measure_for",
        .slot = in_selftest<&SelftestSettings::measure_for>,
        .help =
            "How long the quick level works at each speed that it measures. The full level takes ten times as long.",
        .least = 0.001,
        .most = 60},
    Key{.name = "selftest.hang_after",
        .slot = in_selftest<&SelftestSettings::hang_after>,
        .help = "A GPU that is this late with a step has hung. Starting it and taking its memory may be four times as "
                "late.",
        .least = 5},
    Key{"selftest.runtime_folder", in_selftest<&SelftestSettings::runtime_folder>,
        "The folder of libamdhip64.so or libcuda.so.1. Unset, the loader's and the usual ones are searched."},
};

template <auto member>
constexpr auto in_reap = slot_at<&Settings::reap, member>;

constexpr std::array reap_rows{
    Key{"reap.wait", in_reap<&ReapSettings::wait>, "How long a process may take to end by itself, before SIGTERM."},
    Key{"reap.term_wait", in_reap<&ReapSettings::term_wait>, "The time between SIGTERM and SIGKILL."},
    Key{"reap.kill_wait", in_reap<&ReapSettings::kill_wait>, "A process still there this long after SIGKILL is stuck."},
    Key{"reap.memory_wait", in_reap<&ReapSettings::memory_wait>, "How long the driver may take to free the memory."},
    Key{"reap.spare", in_reap<&ReapSettings::spare>,
        "Names of processes that are not signalled, unless they are in a Slurm job or hold more than spare_up_to."},
    Key{"reap.spare_up_to", in_reap<&ReapSettings::spare_up_to>,
        "The most memory on one GPU that a name in spare excuses."},
    Key{"reap.spare_users", in_reap<&ReapSettings::spare_users>,
        "Users, by name or number, whose processes are never signalled."},
};

template <auto member>
constexpr auto in_slurm = slot_at<&Settings::slurm, member>;

constexpr std::array slurm_rows{
    Key{"slurm.mode", in_slurm<&SlurmSettings::mode>, "With observe, the hooks only log what they would do.",
        "enforce|observe"},
    Key{"slurm.settle", in_slurm<&SlurmSettings::settle>,
        "How long the prolog and epilog wait for a reset or processes to end, and memory to come back."},
    Key{"slurm.selftest", in_slurm<&SlurmSettings::selftest>,
        "Whether the prolog also runs the quick self-test on the job's GPUs."},
    Key{"slurm.selftest_limit", in_slurm<&SlurmSettings::selftest_limit>,
        "The prolog interrupts a self-test that takes longer than this."},
    Key{"slurm.kill", in_slurm<&SlurmSettings::kill>, "Whether the epilog ends what the job left on its GPUs."},
    Key{"slurm.resume", in_slurm<&SlurmSettings::resume>,
        "Whether the health hook resumes a node that gpuward drained, once the check that drained it passes."},
    Key{"slurm.max_resumes_per_day", in_slurm<&SlurmSettings::max_resumes_per_day>,
        "A node that was resumed this often within a day stays drained."},
    Key{"slurm.log_file", in_slurm<&SlurmSettings::log_file>, "A file that the hooks append their log to."},
    Key{"slurm.summary_file", in_slurm<&SlurmSettings::summary_file>,
        "A file that the epilog appends a short summary of each job to. %j in its name stands for the job's id."},
    Key{"slurm.gres_conf", in_slurm<&SlurmSettings::gres_conf>,
        "Slurm's gres.conf. Unset, it is looked for beside SLURM_CONF and in Slurm's usual folders."},
    Key{"slurm.scontrol", in_slurm<&SlurmSettings::scontrol>,
        "The path of scontrol, where it is not in a usual folder."},
};

template <auto member>
constexpr auto in_monitor = slot_at<&Settings::monitor, member>;

constexpr std::array monitor_rows{
    Key{"monitor.interval", in_monitor<&MonitorSettings::interval>, "The time between samples."},
    Key{"monitor.slow_interval", in_monitor<&MonitorSettings::slow_interval>,
        "The time between reads of costly counters, such as ECC. Unset, it is a minute, or 30 samples if sooner."},
    Key{"monitor.listen", in_monitor<&MonitorSettings::listen>,
        "[ADDRESS:]PORT to serve metrics and the page on. A port alone means loopback."},
    Key{"monitor.names", in_monitor<&MonitorSettings::names>, "Other exporters' metric names to add.", "amd|dcgm"},
    Key{"monitor.amd_prefix", in_monitor<&MonitorSettings::amd_prefix>, "A prefix for AMD's names, such as amd_."},
    Key{"monitor.per_pid", in_monitor<&MonitorSettings::per_pid>, "Whether each process gets series of its own."},
    Key{"monitor.share_history", in_monitor<&MonitorSettings::share_history>,
        "Whether the page tells the history to other hosts too, and not only to clients on loopback."},
    Key{"monitor.jsonl", in_monitor<&MonitorSettings::jsonl>, "Files to append JSON Lines to; - is standard output."},
    Key{"monitor.records", in_monitor<&MonitorSettings::records>, "The kinds of record that JSON Lines get.",
        "sample|job|check"},
    Key{"monitor.rotate_size", in_monitor<&MonitorSettings::rotate_size>,
        "The size at which a JSON Lines file is rotated; 0 for never."},
    Key{"monitor.rotate_keep", in_monitor<&MonitorSettings::rotate_keep>, "How many rotated files are kept."},
    Key{"monitor.textfile", in_monitor<&MonitorSettings::textfile>,
        "A file for node_exporter's textfile collector, replaced at each sample."},
    Key{"monitor.otlp", in_monitor<&MonitorSettings::otlp>, "Whether to push over OTLP, as the OTEL_* variables say."},
    Key{"monitor.otlp_endpoint", in_monitor<&MonitorSettings::otlp_endpoint>,
        "A collector's base URL. It turns OTLP on, and wins over the variables."},
    Key{"monitor.queue_size", in_monitor<&MonitorSettings::queue_size>,
        "How much each sink may hold back while it cannot deliver."},
    Key{"monitor.longest_retry", in_monitor<&MonitorSettings::longest_retry>,
        "The longest pause before a failed sink is tried again."},
};

template <auto member>
constexpr auto in_history = slot_at<&Settings::history, member>;

constexpr std::array history_rows{
    Key{"history.enabled", in_history<&HistorySettings::enabled>,
        "With false, no samples, jobs or faults are recorded. Acknowledgements and drain records still are."},
    Key{"history.keep_samples", in_history<&HistorySettings::keep_samples>, "How long every sample is kept."},
    Key{"history.keep_minutes", in_history<&HistorySettings::keep_minutes>,
        "How long one reading for each minute is kept."},
    Key{"history.keep_records", in_history<&HistorySettings::keep_records>, "How long jobs and faults are kept."},
    Key{"history.max_size", in_history<&HistorySettings::max_size>,
        "At this size the oldest samples, minutes and jobs make room, whatever their age."},
};

} // namespace

std::vector<const Key*> all_keys() {
    std::vector<const Key*> keys;
    const std::span<const Key> tables[] = {general_rows, check_keys(), policy_rows,  selftest_rows,
                                           reap_rows,    slurm_rows,   monitor_rows, history_rows};
    for (const auto table : tables) {
        for (const Key& key : table) keys.push_back(&key);
    }
    return keys;
}

const Key* find_key(std::string_view name) {
    for (const Key* key : all_keys()) {
        if (key->name == name) return key;
    }
    return nullptr;
}

} // namespace gpuward::config
