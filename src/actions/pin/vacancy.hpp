#pragma once

#include <string>
#include <vector>

#include "actions/pin/obstacles.hpp"
#include "base/display.hpp"

// The answer of `gpuward free`.
namespace gpuward::pin {

struct FreeGpu {
    int index = 0;
    std::string id;
    std::optional<std::string> name;
    std::optional<std::uint64_t> memory_free_bytes; // less what leases were promised
};

struct Vacancy {
    std::string host;
    std::optional<std::string> error{}; // why it gave no answer, or can never have enough
    bool has_enough = false;
    std::vector<FreeGpu> free{};
    std::vector<Obstacle> taken{};
};

/// The GPUs among which a run with this demand would choose, and why it would not take the others.
Vacancy find_vacancy(const Demand& demand, const NodeWatch& node, const Outlook& outlook, LeaseClient& leases);

/// A line for each GPU, or for neighbours that are alike.
std::string vacancy_text(const Vacancy& vacancy, const Display& display);
/// One line, as in "n01  3 free: GPUs 0-2, MI210 with 64.0 GiB".
std::string vacancy_line(const Vacancy& vacancy, std::size_t host_width, const Display& display);
std::string vacancies_json(const std::vector<Vacancy>& vacancies);

} // namespace gpuward::pin
