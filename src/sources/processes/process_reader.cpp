#include "sources/processes/process_reader.hpp"

#include <array>
#include <mutex>

#include "base/text.hpp"
#include "sources/processes/survey.hpp"

namespace gpuward::sources {

ReportedPids pids_of_nvidia_driver(const Reading<std::string>& version) {
    const std::string text = version.value_or("");
    std::string_view rest = text;
    const std::array numbers{parse_unsigned(take_until(rest, '.')).value_or(0),
                             parse_unsigned(take_until(rest, '.')).value_or(0)};
    return numbers >= std::array<std::uint64_t, 2>{535, 113} ? ReportedPids::of_the_caller : ReportedPids::of_the_host;
}

struct ProcessReader::State {
    std::shared_ptr<UserNames> users = std::make_shared<UserNames>();

    std::mutex mutex;
    const Round* round = nullptr;
    std::shared_ptr<Survey> survey;
    std::shared_ptr<const Recollection> recollection = std::make_shared<Recollection>();

    /// Null for a task that has outlived its round.
    std::shared_ptr<Survey> survey_of(const Round& asking) {
        const std::lock_guard lock(mutex);
        return round == &asking ? survey : nullptr;
    }
};

ProcessReader::ProcessReader() : state_(std::make_unique<State>()) {}
ProcessReader::~ProcessReader() = default;

void ProcessReader::begin(Round& round) {
    std::shared_ptr<Survey> survey;
    {
        const std::lock_guard lock(state_->mutex);
        if (state_->round == &round) return;
        survey = std::make_shared<Survey>(round.request(), state_->users, state_->recollection);
        state_->round = &round;
        state_->survey = survey;
    }
    round.at_end([self = shared_from_this(), survey](Snapshot& snapshot) {
        auto recollection = std::make_shared<const Recollection>(survey->finish(snapshot));
        State& state = *self->state_;
        const std::lock_guard lock(state.mutex);
        state.recollection = std::move(recollection);
        state.round = nullptr;
        state.survey.reset();
    });
}

void ProcessReader::read_kernel(Round& round, const std::vector<GpuIdentity>& gpus) {
    if (const auto survey = state_->survey_of(round)) survey->read_kernel(round, gpus);
}

void ProcessReader::add_reported(Round& round, std::vector<ReportedUse> uses, ReportedPids pids) {
    if (const auto survey = state_->survey_of(round)) survey->add_reported(round, std::move(uses), pids);
}

} // namespace gpuward::sources
