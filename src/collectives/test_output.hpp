#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What rccl-tests and nccl-tests print, in every version's layout, among their launchers' and libraries' logs.
namespace gpuward::collectives {

/// One message size. Bandwidths are in GB/s.
struct SizeRow {
    std::uint64_t bytes = 0;
    double algbw = 0;      // in place, which is measured last
    double busbw = 0;      // in place too
    double best_busbw = 0; // the better of out of place and in place
};

struct LibraryFailure {
    std::string host;
    std::string text;
};

struct TestOutput {
    bool began = false;             // any line of the test's own was seen
    std::string operation;          // "all_reduce"; empty where the output does not tell
    std::string model;              // the first rank's GPU
    std::vector<std::string> hosts; // of the rank lines, each once
    int listed_ranks = 0;           // by the highest rank line
    bool validated = false;         // some result was compared with what it should be
    bool wrong_data = false;
    bool below_own_minimum = false; // NCCL_TESTS_MIN_BW
    std::vector<SizeRow> rows;
    std::optional<double> average; // from the footer; a run without one stopped short
    std::vector<LibraryFailure> failures;

    std::optional<double> peak() const;
    /// Returns the number of listed ranks, or more if busbw / algbw proves it. It is 0 if the output does not tell.
    int ranks() const;
};

/// Returns one entry for each run in the text, and always at least one.
std::vector<TestOutput> parse_test_output(std::string_view text);

} // namespace gpuward::collectives
