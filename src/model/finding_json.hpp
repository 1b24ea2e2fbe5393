#pragma once

#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "model/finding.hpp"

// The one list of a finding's keys, which every output goes by, and its reader.
namespace gpuward {

/// Calls `visit(key, value)` for each key.
template <class Visit>
void visit_members(const Finding& finding, Visit visit) {
    visit("check", finding.check);
    visit("verdict", std::string(name_of(finding.verdict)));
    visit("gpus", finding.gpus);
    visit("ids", finding.ids);
    visit("value", finding.value);
    visit("limit", finding.limit);
    visit("message", finding.message);
    visit("action", finding.action);
    visit("rule", finding.rule);
    if (!finding.port.empty()) visit("port", finding.port);
    if (finding.is_for_no_answer) visit("explained_by", std::string("responsive"));
}

/// In a report on many nodes, the object also has `hosts` and `host_list`.
void write_finding(JsonWriter& json, const Finding& finding, bool with_hosts = false);

/// Reads one node's finding, and cuts overlong text.
Result<Finding> read_finding(const Json& object);

} // namespace gpuward
