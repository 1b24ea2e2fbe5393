#include "fleet/board_ranking.hpp"
#include "fleet/joined_job.hpp"
#include "fleet/vacancies.hpp"
#include "slurm/accounting.hpp"

namespace gpuward::fuzz {
namespace {

/// Few inputs would get past the first keys by chance, so the input is put where the values go. The first of two equal
/// keys counts, so it can also take the place of any that follow it.
std::string history_around(std::string_view input, int host) {
    return fmt::format(
        R"({{{0}"schema":1,"start":"2026-12-30T02:00:00Z","end":"2026-12-30T04:00:00Z","duration_s":7200,"restarted":"2026-12-30T05:00:00Z","gpu_seconds":1,)"
        R"("conclusions":[{{{0}"kind":"reboot"}}],"gaps":[{{{0}"ids":[]}}],"boards":[{{{0}"board":1,"serial":"1"}}],)"
        R"("events":[{{{0}"board":1,"kind":"loss","verdict":"fail","time":"2026-12-30T03:00:00Z","ids":["a"]}}],)"
        R"("gpus":[{{{0}"id":"a","used":true,"mean_busy_percent":{1}0,"busy_percent":[1,null],)"
        R"("last_busy":"2026-12-30T03:{1}0:00Z","stopped_by":"2026-12-30T03:{1}0:10Z","last_seen":"2026-12-30T04:00:00Z"}}]}})",
        input, host);
}

void read_vacancy(std::string_view input) {
    const auto vacancy = fleet::vacancy_in(parse_json(input).value_or(Json()));
    if (!vacancy) return;
    if (!parse_json(pin::vacancies_json({*vacancy}))) __builtin_trap();
    const std::string shown = pin::vacancy_line(*vacancy, 8, {}) + fleet::host_errors_text({{*vacancy}, {true}}, {});
    if (shown.find('\x1b') != std::string::npos) __builtin_trap();
}

} // namespace

/// What sacct says of a job, and what other nodes answer to `free`, `job` and `history`.
void fuzz_fleet_histories(std::string_view input) {
    static_cast<void>(slurm::parse_accounted_job(input, "7"));
    read_vacancy(input);
    fleet::JobAnswers answers;
    fleet::BoardRanking ranking;
    for (int host = 1; host <= 5; ++host) {
        auto document = parse_json(history_around(host <= 2 ? input : "", host));
        if (!document) return;
        const std::string name = fmt::format("n{}", host);
        ranking.add(name, *document);
        if (auto answer = fleet::job_answer_in(name, std::move(*document), true)) answers.push_back(std::move(*answer));
    }
    ranking.rank();
    const fleet::JoinedJob job = fleet::join_job(answers);
    if (!parse_json(fleet::joined_job_json(job)) || !parse_json(fleet::board_ranking_json(ranking))) __builtin_trap();
    const std::string shown =
        fleet::joined_job_text(job, {}) + fleet::board_ranking_text(ranking, {}) + fleet::board_ranking_csv(ranking);
    if (shown.find('\x1b') != std::string::npos) __builtin_trap();
}

} // namespace gpuward::fuzz
