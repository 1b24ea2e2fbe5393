#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.hpp"

struct z_stream_s;

namespace gpuward {

enum class Packing : std::uint8_t { tight, quick };

Result<std::string> gzip(std::string_view bytes, Packing packing = Packing::tight);

/// Hands out a gzip stream's content piece by piece, so that a small file cannot fill memory unnoticed.
/// Input that is not compressed is handed out as it is.
class Gunzip {
public:
    explicit Gunzip(std::string_view input);
    Gunzip(const Gunzip&) = delete;
    Gunzip& operator=(const Gunzip&) = delete;
    ~Gunzip();

    /// Fewer than `count` bytes only at the end. A stream that is damaged or cut short is an error.
    Result<std::string> take(std::size_t count);

private:
    Result<std::size_t> inflate_into(char* space, std::size_t size);

    std::string_view input_;
    std::unique_ptr<z_stream_s> stream_; // null where the input is not compressed
    bool ended_ = false;
};

} // namespace gpuward
