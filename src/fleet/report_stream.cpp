#include "fleet/report_stream.hpp"

#include <utility>

#include "base/host_list.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace gpuward::fleet {
namespace {

constexpr std::size_t report_size_limit = 64 * MiB;

std::string excerpt_of(std::string_view text) {
    return fit_width(printable(text.substr(0, 200)), 60, "...");
}

std::string short_host_name(std::string_view host) {
    const bool is_address = host.find_first_not_of("0123456789.") == std::string_view::npos;
    return to_lower(is_address ? host : take_until(host, '.'));
}

/// pdsh and clush put "n1: " before a line, and srun " 0: ". A label with no space after it, as grep's, is a file's.
std::string label_in(std::string_view before) {
    const std::string_view label = trim(before.substr(0, before.find(": ")));
    return contains(before, ": ") && is_host_name(label) ? std::string(label) : "";
}

} // namespace

void ReportStream::feed(std::string_view bytes) {
    for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
        take_whole_line(partial_line_.empty() ? bytes.substr(0, end) : partial_line_.append(bytes.substr(0, end)));
        partial_line_.clear();
    }
    overlong_ |= partial_line_.size() + bytes.size() > report_size_limit;
    if (!overlong_) partial_line_.append(bytes);
}

void ReportStream::finish() {
    take_whole_line(std::exchange(partial_line_, {}));
    take_reports(std::exchange(indented_, {}), indented_from_);
}

void ReportStream::take_whole_line(std::string_view line) {
    ++line_number_;
    if (std::exchange(overlong_, false)) return complain(line_number_, "it is longer than 64 MiB");
    if (!indented_.empty()) {
        const bool belongs = trim(line).empty() || contains(" \t}", line.substr(0, 1));
        if (belongs) indented_.append(line);
        if (belongs && !line.starts_with('}') && indented_.size() <= report_size_limit) return;
        take_reports(std::exchange(indented_, {}), indented_from_);
        if (belongs) return;
    }
    if (trim(line) != "{") return take_reports(line, line_number_);
    indented_ = "{";
    indented_from_ = line_number_;
}

void ReportStream::take_reports(std::string_view text, std::size_t line_number) {
    const std::string label = label_in(text.substr(0, text.find('{')));
    while (!(text = trim(text)).empty()) {
        const std::size_t start = text.find('{');
        if (start == std::string_view::npos)
            return complain(line_number, fmt::format("not a report: {}", excerpt_of(text)));
        const std::string_view whole = text.substr(start);
        auto document = parse_json(whole);
        text = {};
        if (!document) document = parse_json(whole, &text); // reports that were joined with no newline
        if (!document) return complain(line_number, fmt::format("{}: {}", document.error().message, excerpt_of(whole)));
        auto report = read_node_report(*document);
        if (report && !is_host_name(report->host)) report = fail("\"{}\" is not a host name", excerpt_of(report->host));
        if (!report) return complain(line_number, report.error().message);
        report->label = label;
        fleet_.add(std::move(*report));
    }
}

void ReportStream::complain(std::size_t line_number, std::string_view reason) {
    fleet_.add_garbled(fmt::format("{}{}line {}", name_, name_.empty() ? "" : ", ", line_number), reason);
}

Result<> read_reports(const std::string& path, Fleet& fleet) {
    ReportStream stream(fleet, path == "-" ? "" : path);
    if (auto read = os::stream_user_text(path, [&](std::string_view piece) { stream.feed(piece); }); !read) return read;
    stream.finish();
    return {};
}

void add_missing_hosts(const Hosts& expected, Fleet& fleet) {
    std::map<std::string, int> namesakes;
    for (const std::string& host : expected) ++namesakes[short_host_name(host)];
    std::set<std::string> whole_names, short_names;
    for (const auto& [host, node] : fleet.nodes()) {
        whole_names.insert(to_lower(host));
        short_names.insert(short_host_name(host));
        // A label that was not expected may be the name of another of the node's interfaces.
        if (!namesakes.contains(short_host_name(host)))
            short_names.insert(short_host_name(node.reports.back().own_name));
    }
    for (const std::string& host : expected) {
        const std::string name = short_host_name(host);
        const bool answered = namesakes[name] > 1 ? whole_names.contains(to_lower(host)) : short_names.contains(name);
        if (!answered) fleet.add_silent(host, "the input has no report from it");
    }
}

} // namespace gpuward::fleet
