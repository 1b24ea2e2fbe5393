#pragma once

#include "timeline/history.hpp"
#include "timeline/sample.hpp"

// The last few minutes of each device, so that the page opens with its charts drawn.
namespace gpuward::exporter {

constexpr std::size_t page_history_length = 180;

timeline::History::DeviceValues page_values(const timeline::Sample& sample);
std::string history_json(const timeline::History& history, Seconds interval);

} // namespace gpuward::exporter
