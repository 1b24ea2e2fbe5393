#pragma once

#include <functional>

#include "cli/context.hpp"
#include "render/field_list.hpp"
#include "render/styled_text.hpp"

// What the commands that only show readings have in common.
namespace gpuward::cli {

Display output_display(const Context& context);

using SnapshotView = std::function<Result<std::string>(const Snapshot&, std::span<const int> gpus)>;

/// Prints the view of the GPUs that --gpus selects. With no GPU it fails, and under --json it first prints the view of
/// none with the reason among its errors, so that a script always has a document to read.
Result<int> show(const Context& context, const args::Arguments& arguments, Snapshot snapshot, const SnapshotView& view);
/// Likewise, of one fresh snapshot.
Result<int> collect_and_show(const Context& context, const args::Arguments& arguments, Needs needs,
                             const SnapshotView& view);

/// Prints what --list asks for.
int list_fields(const Context& context, const std::vector<render::FieldEntry>& entries);

/// For views that have no headline to say it in.
void tell_if_simulated(const Context& context);

struct Repetition {
    std::optional<Seconds> interval; // absent for a single sample
    std::optional<std::int64_t> count;
};

/// From --loop, --loop-ms and --count.
Result<Repetition> repetition_of(const args::Arguments& arguments);

/// Hands `each` a snapshot at every interval, until it fails or returns an exit code other than 0, or nobody reads on.
/// A problem that lasts is reported once.
Result<int> sample_repeatedly(const Context& context, const sources::Request& request, Repetition repetition,
                              const std::function<Result<int>(Snapshot)>& each);

} // namespace gpuward::cli
