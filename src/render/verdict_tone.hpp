#pragma once

#include "model/finding.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

constexpr Tone tone_of(Verdict verdict) {
    switch (verdict) {
    case Verdict::pass: return Tone::good;
    case Verdict::skip: return Tone::dim;
    case Verdict::fail: return Tone::bad;
    default: return Tone::caution;
    }
}

} // namespace gpuward::render
