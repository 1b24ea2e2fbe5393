#include "base/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/units.hpp"

namespace gpuward {
namespace {

constexpr int gzip_window_bits = MAX_WBITS + 16;
constexpr std::string_view gzip_magic = "\x1f\x8b";

} // namespace

Result<std::string> gzip(std::string_view bytes, Packing packing) {
    const int level = packing == Packing::quick ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION;
    z_stream stream{};
    if (bytes.size() > 2 * GiB ||
        deflateInit2(&stream, level, Z_DEFLATED, gzip_window_bits, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
        return fail("cannot start compressing");
    }
    std::string packed(deflateBound(&stream, bytes.size()), '\0');
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = static_cast<uInt>(bytes.size());
    stream.next_out = reinterpret_cast<Bytef*>(packed.data());
    stream.avail_out = static_cast<uInt>(packed.size());
    const int outcome = deflate(&stream, Z_FINISH);
    packed.resize(stream.total_out);
    deflateEnd(&stream);
    if (outcome != Z_STREAM_END) return fail("cannot compress (zlib error {})", outcome);
    return packed;
}

Gunzip::Gunzip(std::string_view input) : input_(input) {
    if (!input.starts_with(gzip_magic)) return;
    stream_ = std::make_unique<z_stream>();
    inflateInit2(stream_.get(), gzip_window_bits); // a failure shows in the first inflate
}

Gunzip::~Gunzip() {
    if (stream_) inflateEnd(stream_.get());
}

Result<std::size_t> Gunzip::inflate_into(char* space, std::size_t size) {
    stream_->next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream_->avail_in = static_cast<uInt>(std::min<std::size_t>(input_.size(), GiB));
    stream_->next_out = reinterpret_cast<Bytef*>(space);
    stream_->avail_out = static_cast<uInt>(size);
    const int outcome = inflate(stream_.get(), Z_NO_FLUSH);
    input_.remove_prefix(reinterpret_cast<const char*>(stream_->next_in) - input_.data());
    if (outcome == Z_BUF_ERROR) return fail("it is cut short");
    if (outcome != Z_OK && outcome != Z_STREAM_END) return fail("its compressed data is damaged");
    // Parallel compressors write several members, one after another.
    if (outcome == Z_STREAM_END) ended_ = !input_.starts_with(gzip_magic) || inflateReset(stream_.get()) != Z_OK;
    return size - stream_->avail_out;
}

Result<std::string> Gunzip::take(std::size_t count) {
    if (!stream_) {
        std::string piece(input_.substr(0, count));
        input_.remove_prefix(piece.size());
        return piece;
    }
    std::string piece;
    while (piece.size() < count && !ended_) {
        const std::size_t filled = piece.size();
        piece.resize(filled + std::min<std::size_t>(count - filled, MiB));
        const auto added = inflate_into(piece.data() + filled, piece.size() - filled);
        if (!added) return pass_on(added);
        piece.resize(filled + *added);
    }
    return piece;
}

} // namespace gpuward
