#pragma once

#include <span>
#include <string>

#include "model/finding.hpp"
#include "model/process_fields.hpp"
#include "render/styled_text.hpp"

// How readings look to people, the same in every table and in the live view.
namespace gpuward::render {

/// "n/a" where the hardware has no such reading, else the reason.
Line missing_cell(Missing reason);
/// In a form that suits its unit; "-" for none.
Line value_cell(const Value& value, std::string_view unit);

template <class Whole>
Line number_cell(const Reading<Whole>& number) {
    return number ? Line(std::to_string(*number)) : missing_cell(number.reason());
}
Line bytes_cell(const Gpu::Count& bytes);

Tone verdict_tone(Verdict verdict);

/// An empty line where the fraction is not known, so that it cannot be taken for zero.
Line bar(std::optional<double> fraction, std::size_t width, Tone tone, const Display& display);
/// One cell of a column that is `height` cells high, counted from the bottom. It is blank only for no reading.
const char* level_glyph(std::optional<double> fraction, const Display& display, std::size_t row = 0,
                        std::size_t height = 1);
std::optional<double> fraction_of(const Gpu::Count& used, const Gpu::Count& total);
Tone fullness_tone(std::optional<double> fraction);

/// "5.0/64.0 GiB".
Line share_cell(const Gpu::Count& used, const Gpu::Count& total);
Line percent_cell(const Gpu::Measure& percent);
Line temperature_cell(const Gpu& gpu, const Display& display);
Line power_cell(const Gpu& gpu);
/// The device's name, less the profile that a MIG instance's ends with.
Gpu::Text model_of(const Gpu& gpu);
/// Without the maker's name where the whole is longer than `room`.
Line name_cell(const Gpu& gpu, std::size_t room);
/// Why a GPU that is not active has no readings.
Line state_cell(GpuState state);

/// The host's PID, else the caller's namespace's, else "?".
std::string pid_text(const Process& process);
Line pid_cell(const Process& process);
Line user_cell(const Process& process);
/// Its script where that was read, since every job of a sweep is "python3".
Line process_name_cell(const Process& process);
/// "job 41000.0", "pod default/trainer" or "container 4f1c0a9be2d7".
Line owner_cell(const Ownership& owner);
/// "stray", "dead", "host PID" and the like.
Line marks_cell(const ProcessRow& row, const Snapshot& snapshot);

/// The owner, then the marks, within `room` as far as the owner can be cut. Room allowing, a stray names its main GPU.
Line standing_cell(const ProcessRow& row, const Snapshot& snapshot, std::size_t room, const Display& display);

/// What these rows hold together: "at least 2.0 GiB" where some are unknown, and no figure where all are.
std::string memory_sum_text(std::span<const ProcessRow> rows);

/// A host PID that the caller's PID namespace has no sure match for.
bool is_foreign(const Process& process, const Snapshot& snapshot);

} // namespace gpuward::render
