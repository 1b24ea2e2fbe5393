#pragma once

#include <optional>
#include <string>
#include <vector>

#include "args/arguments.hpp"
#include "sources/collector.hpp"

namespace gpuward::cli {

enum class ColorChoice : std::uint8_t { automatic, always, never };

/// The global options, and the reading that they describe.
struct Context {
    sources::Origin origin;
    bool origin_is_fixed = false; // under `demo`
    bool json = false;
    std::optional<Seconds> read_timeout;
    std::optional<std::string> config_file;
    ColorChoice color = ColorChoice::automatic;

    /// False under --root and demo: then nothing is signalled, drained or bound.
    bool on_machine() const { return origin.root.is_machine(); }
    /// Whether to colour what goes to this descriptor.
    bool use_color(int fd) const;

    sources::Request request(Needs needs) const;
    /// For only the GPUs that --gpus selects.
    sources::Request request(Needs needs, const args::Arguments& arguments) const;
    /// One snapshot, possibly with no GPU.
    Result<Snapshot> collect(Needs needs) const;
};

/// What --gpus says, for a command that selects later; empty without it. An empty list is an error, and not "all".
Result<std::string> selectors_of(const args::Arguments& arguments);
/// What --gpus needs to have been read.
Needs selection_needs(const args::Arguments& arguments);
/// Applies --gpus. A node with no GPU is an error that says what was looked for.
Result<std::vector<int>> select(const args::Arguments& arguments, const Snapshot& snapshot);

/// The snapshot's errors and notes, on standard error.
void tell_problems(const Snapshot& snapshot);

} // namespace gpuward::cli
