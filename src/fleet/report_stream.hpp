#pragma once

#include <string>

#include "fleet/fleet.hpp"

namespace gpuward::fleet {

/// Takes `check --json` reports in pieces of any size, and holds one report's text at a time.
/// A line may have a label first, as from pdsh or `srun --label`, and a report may be indented over many lines.
class ReportStream {
public:
    /// `name` is the file's, or empty.
    ReportStream(Fleet& fleet, std::string name) : fleet_(fleet), name_(std::move(name)) {}

    void feed(std::string_view bytes);
    void finish();

private:
    void take_whole_line(std::string_view line);
    void take_reports(std::string_view text, std::size_t line_number);
    void complain(std::size_t line_number, std::string_view reason);

    Fleet& fleet_;
    std::string name_;
    std::string partial_line_;
    bool overlong_ = false;
    std::size_t line_number_ = 0;
    std::string indented_; // a report of several lines, so far
    std::size_t indented_from_ = 0;
};

/// "-" is standard input.
Result<> read_reports(const std::string& path, Fleet& fleet);

/// Adds those of `expected` that have no report. Names match up to the first dot, unless that leaves two of them alike.
void add_missing_hosts(const Hosts& expected, Fleet& fleet);

} // namespace gpuward::fleet
