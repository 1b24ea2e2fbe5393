#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "export/sinks/destination.hpp"

namespace gpuward::exporter {

/// A file that would grow past `size_bytes` becomes PATH.1, PATH.1 becomes PATH.2, and so on up to `keep`.
struct Rotation {
    std::uint64_t size_bytes = 64 * MiB; // 0 for never
    int keep = 3;
};

/// Appends each message, which ends in a newline, whole or not at all. "-" is standard output.
/// It follows the path, so a file that someone else moves away or deletes is made anew.
Result<std::unique_ptr<Destination>> open_line_file(const std::string& path, Rotation rotation = {});

/// Each message replaces the file, atomically.
Result<std::unique_ptr<Destination>> open_replaced_file(const std::string& path);

} // namespace gpuward::exporter
