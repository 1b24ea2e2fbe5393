#pragma once

#include <span>
#include <string_view>

#include "compat/gcm/parameters.hpp"
#include "config/settings.hpp"

namespace gpuward::gcm {

/// One of GCM's `-c` names, as one of our checks and the rules of it that count.
struct SubCheck {
    std::string_view name;
    std::string_view suffix; // of its record's name and its kill switch
    std::string_view check;
    std::string_view rules; // separated by spaces; empty for all
    bool on_job_gpus = false;
    bool warning_fails = false; // what we only warn of, GCM fails

    /// What its messages start with.
    std::string_view prefix() const;
};

/// In the order that they run. AMD has the first six.
std::span<const SubCheck> sub_checks(bool nvidia);

/// Fails where the words, or else the config file's table, ask for a sub-check that we lack. It needs no parsed
/// options, as such a sub-check may have some of its own.
Result<> confirm_sub_checks(std::span<const std::string> words, const config::Toml* table, bool nvidia);

/// GCM's thresholds as settings of our checks. gpu_num is left to the caller, who knows the node.
config::CheckSettings thresholds_from(const Values& values, bool nvidia);

} // namespace gpuward::gcm
