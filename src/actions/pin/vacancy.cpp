#include "actions/pin/vacancy.hpp"

#include <algorithm>

#include "actions/pin/choice.hpp"
#include "base/json_writer.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "render/table.hpp"

namespace gpuward::pin {
namespace {

using render::Line;
using render::Tone;

/// Each description with its GPUs.
std::vector<Obstacle> free_gpus_by_kind(const Vacancy& vacancy) {
    std::vector<Obstacle> kinds;
    for (const FreeGpu& gpu : vacancy.free) {
        add_to_its_like(kinds, gpu.index,
                        gpu.name.value_or("unknown model") +
                            (gpu.memory_free_bytes ? " with " + format_bytes(*gpu.memory_free_bytes) : ""));
    }
    return kinds;
}

} // namespace

Vacancy find_vacancy(const Demand& demand, const NodeWatch& node, const Outlook& outlook, LeaseClient& leases) {
    const Snapshot& snapshot = node.snapshot();
    Vacancy vacancy{.host = snapshot.host, .has_enough = choose(demand, snapshot, outlook.offers).has_value()};
    for (Obstacle& obstacle : find_obstacles(demand, node, outlook, leases)) {
        if (!obstacle.reason.empty()) {
            vacancy.taken.push_back(std::move(obstacle));
            continue;
        }
        vacancy.free = mapped(obstacle.gpus, [&](int index) {
            const Gpu& gpu = snapshot.gpus[index];
            const Result<std::uint64_t>& room = outlook.offers[index].room;
            return FreeGpu{index, gpu.id(), unless_empty(gpu.name.value_or("")),
                           room ? std::optional(*room) : std::nullopt};
        });
    }
    return vacancy;
}

std::string vacancy_text(const Vacancy& vacancy, const Display& display) {
    const std::vector<Obstacle> free = free_gpus_by_kind(vacancy);
    std::size_t width = 0;
    const auto numbers = [](const Obstacle& group) { return visibility::gpus_text(group.gpus); };
    for (const auto* groups : {&free, &vacancy.taken}) {
        for (const Obstacle& group : *groups) width = std::max(width, numbers(group).size() + 2);
    }
    std::vector<Line> lines;
    lines.reserve(free.size());
    for (const Obstacle& kind : free)
        lines.push_back(Line(numbers(kind), Tone::heading).pad_to(width).add("free: ", Tone::good).add(kind.reason));
    if (free.empty()) lines.emplace_back("No GPU is free.", Tone::caution);
    for (const Obstacle& taken : vacancy.taken)
        std::ranges::move(render::message_lines(Line(numbers(taken), Tone::dim).pad_to(width), taken.reason, display),
                          std::back_inserter(lines));
    return render::text_of(lines, display);
}

std::string vacancy_line(const Vacancy& vacancy, std::size_t host_width, const Display& display) {
    Line line(vacancy.host, Tone::heading);
    line.pad_to(host_width + 2);
    if (vacancy.free.empty()) return line.add("none free", Tone::dim).text(display) + "\n";
    const auto kinds = mapped(free_gpus_by_kind(vacancy), [](const Obstacle& kind) {
        return fmt::format("{}, {}", visibility::gpus_text(kind.gpus), kind.reason);
    });
    line.add(fmt::format("{} free{}: ", vacancy.free.size(), vacancy.has_enough ? "" : ", which is not enough"),
             vacancy.has_enough ? Tone::good : Tone::dim);
    return line.add(join(kinds, "; ")).text(display) + "\n";
}

std::string vacancies_json(const std::vector<Vacancy>& vacancies) {
    JsonWriter json;
    json.begin_object().member("schema", 1).key("hosts").begin_array();
    for (const Vacancy& vacancy : vacancies) {
        json.begin_object().member("host", vacancy.host).member("error", vacancy.error);
        json.member("enough", vacancy.has_enough).key("free").begin_array();
        for (const FreeGpu& gpu : vacancy.free) {
            json.begin_object().member("index", gpu.index).member("id", gpu.id).member("name", gpu.name);
            json.member("memory_free_bytes", gpu.memory_free_bytes).end_object();
        }
        json.end_array().key("taken").begin_array();
        for (const auto& [gpus, reason] : vacancy.taken)
            json.begin_object().member("gpus", gpus).member("reason", reason).end_object();
        json.end_array().end_object();
    }
    return json.end_array().end_object().finish();
}

} // namespace gpuward::pin
