#pragma once

#include <cstddef>
#include <string_view>

// The ustar header, which the archive's reader and writer share.
namespace gpuward::sources::tar {

constexpr std::size_t block = 512;

struct TarField {
    std::size_t offset, width;

    std::string_view in(std::string_view header) const { return header.substr(offset, width); }
};

constexpr TarField name{0, 100}, mode{100, 8}, uid{108, 8}, gid{116, 8}, size{124, 12}, time{136, 12}, checksum{148, 8};
constexpr TarField type{156, 1}, link{157, 100}, magic{257, 6}, device_major{329, 8}, device_minor{337, 8};
constexpr TarField name_prefix{345, 155};

/// The sum of a header's bytes, with spaces in place of the sum itself.
inline unsigned checksum_of(std::string_view header) {
    unsigned sum = 0;
    for (std::size_t at = 0; at < header.size(); ++at) {
        const bool is_in_sum = at >= checksum.offset && at < checksum.offset + checksum.width;
        sum += is_in_sum ? ' ' : static_cast<unsigned char>(header[at]);
    }
    return sum;
}

} // namespace gpuward::sources::tar
