#include "base/result.hpp"

#include <array>

namespace gpuward {

std::string describe_errno(int code) {
    std::array<char, 128> buffer{};
    return strerror_r(code, buffer.data(), buffer.size());
}

Failure fail_system(int code, std::string_view action) {
    return Failure(Error{fmt::format("{}: {}", action, describe_errno(code)), code});
}

} // namespace gpuward
