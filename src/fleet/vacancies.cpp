#include "fleet/vacancies.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "fleet/json_copy.hpp"
#include "render/styled_text.hpp"

namespace gpuward::fleet {
namespace {

constexpr std::size_t longest_remote_text = 1000;

std::optional<std::string> text_in(const Json& value) {
    if (!value.is(Json::Kind::string)) return std::nullopt;
    return value.text.substr(0, longest_remote_text);
}

} // namespace

std::optional<pin::Vacancy> vacancy_in(const Json& document) {
    if (document["schema"].whole_number() != 1U || document["hosts"].items.size() != 1) return std::nullopt;
    const Json& answer = document["hosts"].items.front();
    if (!answer["enough"].is(Json::Kind::boolean) || !answer["free"].is(Json::Kind::array) ||
        answer["free"].items.size() + answer["taken"].items.size() > gpu_limit)
        return std::nullopt;
    pin::Vacancy vacancy{{}, text_in(answer["error"]), answer["enough"].text == "true"};
    for (const Json& gpu : answer["free"].items) {
        const auto index = gpu_index_in(gpu["index"]);
        const auto id = text_in(gpu["id"]);
        if (!index || !id) return std::nullopt;
        vacancy.free.push_back({*index, *id, text_in(gpu["name"]), gpu["memory_free_bytes"].whole_number()});
    }
    for (const Json& group : answer["taken"].items) {
        pin::Obstacle& taken = vacancy.taken.emplace_back(pin::Obstacle{{}, text_in(group["reason"]).value_or("")});
        for (const Json& gpu : group["gpus"].items) {
            const auto index = gpu_index_in(gpu);
            if (!index || taken.gpus.size() == gpu_limit) return std::nullopt;
            taken.gpus.push_back(*index);
        }
    }
    return vacancy;
}

Result<HostVacancies> ask_about_vacancies(const RemoteQuestion& question,
                                          const std::function<void(const pin::Vacancy&)>& on_answer) {
    HostVacancies found{std::vector<pin::Vacancy>(question.hosts.size()), std::vector<bool>(question.hosts.size())};
    std::map<std::string_view, std::size_t> positions;
    for (const std::string& host : question.hosts) positions.emplace(host, positions.size());
    const auto take_answer = [&](const std::string& host, const Json& document) {
        auto vacancy = vacancy_in(document);
        if (!vacancy) return false;
        vacancy->host = host; // as it was asked for, whatever it calls itself
        on_answer(*vacancy);
        found.hosts[positions[host]] = std::move(*vacancy);
        found.has_answered[positions[host]] = true;
        return true;
    };
    const auto take_silence = [&](const std::string& host, std::string reason, const os::ChildOutcome* outcome) {
        // A host that rejects the request itself will do so again.
        constexpr int usage_exit = 2;
        found.has_answered[positions[host]] =
            outcome != nullptr && outcome->end == os::ChildOutcome::End::exited && outcome->code == usage_exit;
        found.hosts[positions[host]] = {host, std::move(reason)};
    };
    return ask_hosts(question, take_answer, take_silence).map([&] { return std::move(found); });
}

std::string host_errors_text(const HostVacancies& vacancies, const Display& display) {
    std::map<std::pair<bool, std::string>, Hosts> by_error;
    for (std::size_t at = 0; at < vacancies.hosts.size(); ++at) {
        const pin::Vacancy& vacancy = vacancies.hosts[at];
        if (vacancy.error)
            by_error[{!vacancies.has_answered[at], join(split_lines(*vacancy.error), " ")}].push_back(vacancy.host);
    }
    std::vector<render::Line> lines;
    for (auto& [what, hosts] : by_error) {
        const auto& [is_silent, error] = what;
        lines.emplace_back(compress_host_list(std::move(hosts)), render::Tone::heading);
        lines.back().add(is_silent ? "  gave no answer: " : "  ", render::Tone::bad).add(error);
    }
    return render::text_of(lines, display);
}

} // namespace gpuward::fleet
