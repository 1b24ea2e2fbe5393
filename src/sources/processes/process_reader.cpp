#include "sources/processes/process_reader.hpp"

#include <mutex>

#include "sources/processes/survey.hpp"

namespace gpuward::sources {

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

void ProcessReader::add_reported(Round& round, std::vector<ReportedUse> uses) {
    if (const auto survey = state_->survey_of(round)) survey->add_reported(round, std::move(uses));
}

} // namespace gpuward::sources
