#pragma once

#include <optional>
#include <string>

#include "base/reading.hpp"
#include "base/units.hpp"
#include "sources/nvml/backend.hpp"

namespace gpuward::sources::nvml {

Missing missing_for_status(int code);
/// The cause and the way out.
std::string describe_status(int code);
/// "did not answer within 40 s", and the likely cause.
std::string describe_slow_start(Seconds limit);

/// One GPU or MIG device for the length of one sample. Once it is lost, it is asked no more.
class NvmlDevice {
public:
    /// Opens it.
    NvmlDevice(Backend& backend, Target target);
    NvmlDevice mig_device(unsigned index) const { return {backend_, {target_.gpu, index, target_.handle}}; }

    /// Why it cannot be asked anything: it did not open, or is lost.
    std::optional<int> failure() const { return failure_; }
    bool needs_reset() const { return needs_reset_; }

    Answer ask(Question question);
    Reading<std::string> text(Topic topic);
    Reading<std::uint64_t> count(Question question) { return number_in(ask(question)); }
    Reading<int> small(Question question);
    Reading<bool> flag(Question question);
    Reading<double> measure(Question question, double per_unit = 1) { return measure_in(ask(question), 0, per_unit); }

    static Reading<std::uint64_t> number_in(const Answer& answer, std::size_t position = 0);
    static Reading<double> measure_in(const Answer& answer, std::size_t position, double per_unit = 1);

private:
    Backend& backend_;
    Target target_;
    std::optional<int> failure_;
    bool needs_reset_ = false;
};

} // namespace gpuward::sources::nvml
