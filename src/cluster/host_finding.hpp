#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "cluster/hosts.hpp"
#include "model/finding.hpp"
#include "render/table.hpp"

namespace gpuward::cluster {

/// A finding about hosts. With none, it is about all of them and blames nobody.
struct HostFinding : Finding {
    Hosts hosts{};
};

/// The worst of them; `unknown` where there is none.
Verdict worst_verdict(std::span<const HostFinding> findings);
void sort_worst_first(std::vector<HostFinding>& findings);

/// The members that a `check` report has, into an object that the caller has begun. Results gain `hosts`.
void write_check_members(JsonWriter& json, std::span<const HostFinding> findings);

/// A paragraph for each: the verdict and hosts, the message, and what to do.
std::string findings_text(std::span<const HostFinding> findings, const render::Display& display);

} // namespace gpuward::cluster
