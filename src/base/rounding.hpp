#pragma once

// In place of <cmath>'s, because loading libm would add a twentieth to every command's time.
namespace gpuward {

/// Halves go away from zero.
constexpr double rounded(double number) {
    constexpr double always_whole = 0x1p52;
    const bool may_have_fraction = number > -always_whole && number < always_whole; // false for NaN too
    if (!may_have_fraction) return number;
    const auto whole = static_cast<double>(static_cast<long long>(number));
    return whole + (number - whole >= 0.5 ? 1 : whole - number >= 0.5 ? -1 : 0);
}

constexpr double rounded_up(double number) {
    return rounded(number) < number ? rounded(number) + 1 : rounded(number);
}

constexpr double rounded_down(double number) {
    return -rounded_up(-number);
}

constexpr double to_thousandths(double number) {
    return rounded(number * 1000) / 1000;
}

/// 0 for what no integer can hold.
constexpr long nearest_integer(double number) {
    return number > -0x1p62 && number < 0x1p62 ? static_cast<long>(rounded(number)) : 0;
}

} // namespace gpuward
