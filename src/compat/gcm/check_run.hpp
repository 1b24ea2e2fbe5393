#pragma once

#include "compat/gcm/log.hpp"
#include "compat/gcm/sink.hpp"
#include "compat/gcm/subcommand.hpp"

namespace gpuward::gcm {

/// Each is its exit code.
enum class Status : std::uint8_t { ok, warn, critical, unknown };

struct Outcome {
    Status status = Status::ok;
    std::string message{};
};

/// "ExitCode.CRITICAL".
std::string_view exit_code_name(Status status);

/// The options that every check of GCM's takes.
std::vector<Parameter> common_check_parameters();

/// What every check of GCM's has around it: kill switches, a log, records for a sink, and the status line.
class CheckRun {
public:
    /// `name` is the status line's, such as "amd smi". A sink that cannot be opened is reported and done without.
    static Result<CheckRun> begin(const Invocation& invocation, std::string name);

    const std::string& name() const { return name_; }
    /// True in a prolog or epilog.
    bool is_about_a_job() const { return type_ == "prolog" || type_ == "epilog"; }
    /// Reads the file anew each time, as GCM does.
    Result<bool> is_disabled(std::string_view kill_switch) const;

    void record(std::string_view check, const Outcome& outcome, WallTime started, Record extra = {});
    void print_status(const Outcome& outcome) const;
    /// Waits for the sink, and gives the exit code.
    int finish(Status status);

private:
    CheckRun(const Invocation& invocation, std::string name, Log log);

    const Invocation& invocation_;
    std::string name_, type_, host_;
    Log log_;
    std::unique_ptr<Sink> sink_;
};

Outcome disabled_outcome(std::string_view record_name);

} // namespace gpuward::gcm
