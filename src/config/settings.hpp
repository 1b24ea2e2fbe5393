#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "config/check_settings.hpp"
#include "config/toml.hpp"
#include "model/gpu.hpp"

namespace gpuward::config {

constexpr std::string_view default_file = "/etc/gpuward/config.toml";
constexpr std::int64_t format_version = 1;

/// The [policy] table. keys.cpp says what each member means.
struct PolicySettings {
    std::vector<std::string> fail, warn, pass, observe;
    std::optional<Seconds> drain_unknown_after;
    double max_drained_percent = 10;
};

struct ReapSettings {
    Seconds wait{2};
    Seconds term_wait{5};
    Seconds kill_wait{5};
    Seconds memory_wait{10};
    std::vector<std::string> spare = system_daemons();
    std::uint64_t spare_up_to = most_daemon_bytes;
    std::vector<std::string> spare_users;
};

constexpr Seconds longest_stress = std::chrono::days(7);

/// The [selftest] table. keys.cpp says what each member means.
struct SelftestSettings {
    Seconds quick_stress{10};
    Seconds full_stress{600};
    Seconds measure_for{0.5};
    Seconds hang_after{30};
    std::string runtime_folder;
};

/// The [slurm] table. keys.cpp says what each member means.
struct SlurmSettings {
    std::string mode = "enforce";
    Seconds settle{10};
    bool selftest = false;
    Seconds selftest_limit{120};
    bool kill = false;
    bool resume = false;
    std::int64_t max_resumes_per_day = 2;
    std::string log_file;
    std::string summary_file;
    std::string gres_conf;
    std::string scontrol;
};

/// The [monitor] table. keys.cpp says what each member means.
struct MonitorSettings {
    Seconds interval{10};
    std::optional<Seconds> slow_interval;
    std::string listen;
    std::vector<std::string> names;
    std::string amd_prefix;
    bool per_pid = false;
    bool share_history = false;

    std::vector<std::string> jsonl;
    std::vector<std::string> records{"sample", "job", "check"};
    std::uint64_t rotate_size = 64 * MiB;
    std::int64_t rotate_keep = 3;
    std::string textfile;
    bool otlp = false;
    std::string otlp_endpoint;
    std::uint64_t queue_size = 8 * MiB;
    Seconds longest_retry{15};
};

/// The [history] table. keys.cpp says what each member means.
struct HistorySettings {
    bool enabled = true;
    Seconds keep_samples = std::chrono::days(2);
    Seconds keep_minutes = std::chrono::days(30);
    Seconds keep_records = std::chrono::days(731);
    std::uint64_t max_size = 1 * GiB;
};

/// One [models."NAME".CHECK] entry: a key of `checks`, set for one model.
struct ModelOverride {
    std::string model;
    std::string key; // "checks.temperature.max_c"
    Toml value;
};

/// Everything that the config file can set. A default-made one holds the defaults; keys.hpp lists the keys.
struct Settings {
    std::int64_t version = format_version;
    Seconds read_timeout{5};
    std::string gcm_folder;
    bool trust_containers = false;
    CheckSettings checks;
    PolicySettings policy;
    SelftestSettings selftest;
    ReapSettings reap;
    SlurmSettings slurm;
    MonitorSettings monitor;
    HistorySettings history;

    std::vector<ModelOverride> models; // the most specific last
    std::string file;                  // where they were read from; empty for the defaults
};

/// `file` must exist where it is given. Otherwise GPUWARD_CONFIG names it, or else it is `default_file`, which may
/// be absent. An unknown key or a wrong type is an error with its line and the nearest valid name.
/// The [hosts."LIST"] tables that name `host` are applied, and the others only checked.
Result<Settings> load_settings(const std::optional<std::string>& file, std::string_view host);
Result<Settings> parse_settings(std::string_view text, std::string_view file_name, std::string_view host = {});

/// Sets one key from a command line's text. That wins over the file, its per-model values included.
/// The error is a usage error that names `flag`.
Result<> set_from_flag(Settings& settings, std::string_view key, std::string_view text, std::string_view flag);

/// `settings.checks`, with the overrides for this GPU's model applied.
CheckSettings checks_for(const Settings& settings, const Gpu& gpu);
/// Likewise for what is about a whole node, with the overrides for each model that it has.
CheckSettings checks_for(const Settings& settings, std::span<const Gpu> gpus);

/// Without the profile that follows the name of a MIG device.
std::string model_name_of(const Gpu& gpu);
/// By words of its name, its whole name after "=", its architecture or its PCI device id.
bool is_model(const Gpu& gpu, std::string_view model);

} // namespace gpuward::config
