#include "fleet/job_answers.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "fleet/json_copy.hpp"

namespace gpuward::fleet {
namespace {

bool is_job_document(const Json& document) {
    return document["schema"].whole_number() == 1U && document["start"].is(Json::Kind::string) &&
           (document["gpu_seconds"].number() || document["missing"]["gpu_seconds"].is(Json::Kind::string)) &&
           document["conclusions"].is(Json::Kind::array) && document["events"].is(Json::Kind::array);
}

/// A history that cannot be read ends with 1 too, and only the words tell the two apart.
bool says_not_known(const os::ChildOutcome& outcome) {
    return outcome.end == os::ChildOutcome::End::exited && outcome.code == 1 &&
           contains(outcome.errors, " is not in the history of ");
}

} // namespace

Result<std::vector<JobAnswer>> ask_about_job(const RemoteQuestion& question) {
    std::map<std::string, JobAnswer> by_host;
    const auto take_answer = [&](const std::string& host, Json document) {
        if (!is_job_document(document)) return false;
        JsonWriter json;
        write_copy(json, document);
        std::erase_if(document.items, [](const Json& member) { return member.key == "gpus"; });
        by_host[host] = {host, JobAnswer::Kind::known, {}, std::string(trim(json.finish())), std::move(document)};
        return true;
    };
    const auto take_silence = [&](const std::string& host, std::string reason, const os::ChildOutcome* outcome) {
        const bool is_not_known = outcome != nullptr && says_not_known(*outcome);
        if (is_not_known)
            reason = contains(outcome->errors, "has not run here") ? "gpuward monitor has not run there"
                                                                   : "it is not in the history";
        by_host[host] = {host, is_not_known ? JobAnswer::Kind::not_known : JobAnswer::Kind::silent, std::move(reason)};
    };
    if (const auto asked = ask_hosts(question, take_answer, take_silence); !asked) return pass_on(asked);
    std::vector<JobAnswer> answers;
    answers.reserve(question.hosts.size());
    for (const std::string& host : question.hosts) answers.push_back(std::move(by_host[host]));
    return answers;
}

Hosts hosts_that(const std::vector<JobAnswer>& answers, JobAnswer::Kind kind) {
    Hosts hosts;
    for (const JobAnswer& answer : answers) {
        if (answer.kind == kind) hosts.push_back(answer.host);
    }
    return hosts;
}

} // namespace gpuward::fleet
