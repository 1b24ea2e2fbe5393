#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/host_list.hpp"
#include "base/units.hpp"

namespace gpuward {

/// In rising order of concern.
enum class Verdict : std::uint8_t { skip, pass, warn, unknown, fail };

/// Something was seen to be wrong, which `unknown` does not say.
constexpr bool is_fault(Verdict verdict) {
    return verdict == Verdict::warn || verdict == Verdict::fail;
}

std::string_view name_of(Verdict verdict);
std::optional<Verdict> parse_verdict(std::string_view name);
/// As Nagios has them: 0 pass, 1 warn, 2 fail, 3 unknown.
int exit_code_of(Verdict verdict);

struct Finding {
    std::string check;
    Verdict verdict = Verdict::pass;
    std::vector<int> gpus{}; // empty for the node as a whole
    std::vector<std::string> ids{};
    std::optional<double> value{};
    std::optional<double> limit{};
    std::string message{};
    std::string action{};
    std::string rule{};            // which of the check's questions this answers: "uncorrectable"
    Hosts hosts{};                 // in a report on many nodes; empty for our own node, or to blame none of many
    bool remark = false;           // a pass that is worth showing, such as an application's fault
    std::string port{};            // "mlx5_0:1", or the adapter's name alone, for a finding about one
    bool is_by_config = false;     // a failure that the default settings would not have given
    bool is_for_no_answer = false; // it is unknown on a GPU that `responsive` finds not to answer

    /// The same rule on the same GPUs, whatever each has found.
    bool has_same_subject(const Finding& other) const {
        return check == other.check && rule == other.rule && ids == other.ids && port == other.port;
    }
};

/// The worst of them; `pass` where all were skipped.
Verdict overall_verdict(const std::vector<Finding>& findings);
/// For a report on many nodes, which is `unknown` where it has no finding at all.
Verdict cluster_verdict(const std::vector<Finding>& findings);

void sort_worst_first(std::vector<Finding>& findings);

} // namespace gpuward
