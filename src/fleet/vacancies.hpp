#pragma once

#include <functional>
#include <vector>

#include "actions/pin/vacancy.hpp"
#include "fleet/remote.hpp"

// `gpuward free --hosts`.
namespace gpuward::fleet {

struct HostVacancies {
    std::vector<pin::Vacancy> hosts; // in the question's order
    std::vector<bool> has_answered;
};

/// Nothing for a document that is not one host's `free --json`.
std::optional<pin::Vacancy> vacancy_in(const Json& document);

/// `on_answer` gets each answer as it comes.
Result<HostVacancies> ask_about_vacancies(const RemoteQuestion& question,
                                          const std::function<void(const pin::Vacancy&)>& on_answer);

/// A line for each error, with the hosts that have it.
std::string host_errors_text(const HostVacancies& vacancies, const Display& display);

} // namespace gpuward::fleet
