#include "collectives/test_output.hpp"

#include <algorithm>

#include "base/command_words.hpp"
#include "base/host_list.hpp"
#include "base/rounding.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "collectives/test_table.hpp"

namespace gpuward::collectives {
namespace {

constexpr std::uint64_t most_ranks = 1 << 24;
constexpr std::size_t most_library_failures = 64;

std::optional<std::string_view> text_after(std::string_view line, std::string_view marker) {
    const std::size_t at = line.find(marker);
    if (at == std::string_view::npos) return std::nullopt;
    return line.substr(at + marker.size());
}

/// The words of "Name : 12 OK" that follow the colon.
std::vector<std::string_view> footer_words(std::string_view rest) {
    take_until(rest, ':');
    return split_words(rest);
}

class OutputReader {
public:
    void read(std::string_view raw_line, bool ends_mid_line) {
        const std::string line = join(split_words(raw_line), " ");
        if (const auto program = text_after(line, "Collective test starting:")) {
            begin_run();
            name_operation(*program);
        } else if (const auto ended = text_after(line, "Collective test concluded:")) {
            name_operation(*ended);
        } else if (contains(line, "nThread") && contains(line, "minBytes")) {
            begin_run();
        } else if (const auto bounds = text_after(line, "Out of bounds values")) {
            read_bounds(footer_words(*bounds));
        } else if (const auto average = text_after(line, "Avg bus bandwidth")) {
            read_average(footer_words(*average), ends_mid_line);
        } else if (!read_failure(line) && !read_rank(line)) {
            read_table(line);
        }
    }

    std::vector<TestOutput> finish() {
        close_run();
        return std::move(runs_);
    }

private:
    void close_run() {
        run_.validated = table_.validated;
        run_.wrong_data |= table_.wrong_data;
        run_.rows = std::move(table_.rows);
        if (run_.operation.empty() && shows_all_reduce()) run_.operation = "all_reduce";
        runs_.push_back(std::exchange(run_, {}));
        table_ = {};
    }

    /// No other operation has a bus bandwidth above its algorithm bandwidth.
    bool shows_all_reduce() const {
        return !run_.rows.empty() && run_.rows.back().busbw > 1.3 * run_.rows.back().algbw;
    }

    void begin_run() {
        if (table_.began() || run_.average) close_run();
        run_.began = true;
    }

    void name_operation(std::string_view rest) {
        const std::string_view program = last_name(take_word(rest));
        run_.operation = program.substr(0, program.find("_perf")); // a build may add a suffix, such as _mpi
    }

    void read_bounds(const std::vector<std::string_view>& words) {
        if (words.empty()) return;
        run_.began = true;
        run_.wrong_data |= parse_decimal(words[0]).value_or(0) > 0 || (words.size() > 1 && words[1] == "FAILED");
    }

    void read_average(const std::vector<std::string_view>& words, bool ends_mid_line) {
        if (words.empty()) return;
        run_.began = true;
        run_.average = parse_decimal(words[0]);
        run_.below_own_minimum = words.size() > 1 && words[1] == "FAILED";
        const bool lost_digits = ends_mid_line && run_.average < table_.mean_busbw() / 5;
        if (lost_digits || run_.average < 0.0) run_.average.reset();
    }

    /// "node02: Test NCCL failure common.cu:1158 'internal error'".
    bool read_failure(std::string_view line) {
        std::size_t at = std::string_view::npos;
        for (const char* marker : {"Test NCCL failure", "Test RCCL failure", "Test CUDA failure", "Test HIP failure",
                                   "Test timeout", "Invalid number of GPUs", "The number of requested GPUs"}) {
            at = std::min(at, line.find(marker));
        }
        if (at == std::string_view::npos) return false;
        std::string_view host = trim(line.substr(0, at));
        if (host.ends_with(':') && line.substr(at).starts_with("Test")) {
            host.remove_suffix(1);
            host.remove_prefix(host.find_last_of(" :]") + 1);
        } else {
            host = {};
        }
        run_.began = true;
        if (run_.failures.size() < most_library_failures) {
            run_.failures.push_back({std::string(is_host_name(host) ? host : ""), std::string(line.substr(at, 200))});
        }
        return true;
    }

    /// "# Rank 0 Group 0 Pid 7085 on node01 device 0 [0000:05:00] AMD Instinct MI300X".
    bool read_rank(std::string_view line) {
        auto rest = text_after(line, "Rank ");
        if (!rest || !contains(*rest, " Pid ") || !contains(*rest, " device ")) return false;
        const auto rank = parse_unsigned(take_word(*rest));
        auto place = text_after(*rest, " on ");
        if (!rank || *rank >= most_ranks || !place) return false;
        run_.began = true;
        run_.listed_ranks = std::max(run_.listed_ranks, static_cast<int>(*rank) + 1);
        const std::string_view host = take_word(*place);
        const bool known = std::find(run_.hosts.rbegin(), run_.hosts.rend(), host) != run_.hosts.rend();
        if (!known && is_host_name(host) && run_.hosts.size() < 4096) run_.hosts.emplace_back(host);
        if (run_.model.empty()) run_.model = trim(text_after(*place, "]").value_or(""));
        return true;
    }

    void read_table(std::string_view line) {
        if (run_.average && TestTable::is_heading(line)) close_run();
        if (!run_.average) table_.read(line);
        run_.began |= table_.began();
    }

    std::vector<TestOutput> runs_;
    TestOutput run_;
    TestTable table_;
};

/// all_reduce has busbw = algbw * 2(n-1)/n. Both are printed to two decimals, so n is known only where it is small.
int ranks_by_bandwidth(const SizeRow& row) {
    constexpr double rounding = 0.0051;
    if (row.algbw < 1) return 0;
    const double highest_ratio = (row.busbw + rounding) / (row.algbw - rounding);
    if (highest_ratio >= 1.999) return 0;
    const double least = rounded_up(2 / (2 - (row.busbw - rounding) / (row.algbw + rounding)));
    return least == rounded_down(2 / (2 - highest_ratio)) ? static_cast<int>(least) : 0;
}

} // namespace

std::optional<double> TestOutput::peak() const {
    std::optional<double> best;
    for (const SizeRow& row : rows) best = std::max(best.value_or(0), row.best_busbw);
    return best;
}

int TestOutput::ranks() const {
    const bool provable = operation == "all_reduce" && !rows.empty();
    return std::max(listed_ranks, provable ? ranks_by_bandwidth(rows.back()) : 0);
}

std::vector<TestOutput> parse_test_output(std::string_view text) {
    const std::string plain = with_plain_spaces(strip_terminal_codes(text));
    OutputReader reader;
    for (std::string_view rest = plain; !rest.empty();) {
        const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
        reader.read(rest.substr(0, end), end == rest.size());
        rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return reader.finish();
}

} // namespace gpuward::collectives
