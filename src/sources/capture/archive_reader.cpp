#include <climits>

#include "base/gzip.hpp"
#include "base/text.hpp"
#include "sources/capture/archive.hpp"
#include "sources/capture/tar_header.hpp"

namespace gpuward::sources {
namespace {

using ArchiveEntry = os::MemoryFileSystem::StoredFile;

std::string_view up_to_nul(std::string_view field) {
    return field.substr(0, field.find('\0'));
}

std::optional<std::uint64_t> octal_field(std::string_view header, tar::TarField field) {
    const std::string_view digits = trim(field.in(header));
    return digits.empty() ? 0 : parse_unsigned(digits, 8);
}

os::FileStatus status_in(std::string_view header, os::FileKind kind) {
    const auto small = [&](tar::TarField field) {
        return static_cast<std::uint32_t>(octal_field(header, field).value_or(0));
    };
    return {kind,
            small(tar::mode) & 07777,
            small(tar::uid),
            small(tar::gid),
            small(tar::device_major),
            small(tar::device_minor)};
}

std::string name_in(std::string_view header) {
    const bool is_posix = up_to_nul(tar::magic.in(header)) == "ustar"; // GNU's form has no prefix
    const std::string_view prefix = is_posix ? up_to_nul(tar::name_prefix.in(header)) : "";
    const std::string_view name = up_to_nul(tar::name.in(header));
    return prefix.empty() ? std::string(name) : fmt::format("{}/{}", prefix, name);
}

/// "/sys/class" for "./sys//class/"; empty for the top.
Result<std::string> path_inside(std::string_view name) {
    if (name.size() >= PATH_MAX) return fail("it holds a name of {} bytes", name.size());
    std::string path;
    for (const std::string_view part : split(name, '/')) {
        if (part == "..") return fail("it holds the name '{}', which leads out of it", name);
        if (!part.empty() && part != ".") (path += '/') += part;
    }
    return path;
}

class TarReader {
public:
    TarReader(std::string_view bytes, ArchiveLimits limits) : input_(bytes), limits_(limits) {}

    Result<std::shared_ptr<os::MemoryFileSystem>> read_all() {
        for (bool first = true;; first = false) {
            const auto header = take(tar::block);
            if (!header) return first && consumed_ == tar::block && short_read_ ? not_an_archive() : pass_on(header);
            if (header->find_first_not_of('\0') == std::string::npos) break;
            if (octal_field(*header, tar::checksum) != tar::checksum_of(*header)) {
                return first ? not_an_archive() : fail("one of its headers is damaged");
            }
            if (const auto added = read_member(*header); !added) return pass_on(added);
        }
        if (const auto verified = read_to_end(); !verified) return pass_on(verified);
        return files_;
    }

private:
    static Failure not_an_archive() { return fail("it is neither a folder nor a .tar.gz file"); }

    Result<> charge(std::uint64_t& total, std::uint64_t count) const {
        if (count > limits_.bytes - total)
            return fail("unpacked, it exceeds the limit of {}", format_bytes(limits_.bytes));
        total += count;
        return {};
    }

    Result<std::string> take(std::uint64_t count) {
        if (const auto charged = charge(consumed_, count); !charged) return pass_on(charged);
        auto piece = input_.take(count);
        short_read_ = piece && piece->size() < count;
        if (short_read_) return fail("it is cut short");
        return piece;
    }

    /// gzip's checksum comes last.
    Result<> read_to_end() {
        for (;;) {
            const auto piece = input_.take(64 * KiB);
            if (!piece) return pass_on(piece);
            if (piece->empty()) return {};
            if (auto charged = charge(consumed_, piece->size()); !charged) return charged;
        }
    }

    Result<> read_member(std::string_view header) {
        const char type = header[tar::type.offset];
        const bool has_content = type < '1' || type > '6';
        const std::uint64_t size = has_content ? octal_field(header, tar::size).value_or(UINT64_MAX) : 0;
        auto content = take(size);
        if (!content) return pass_on(content);
        if (const auto padding = take(-size % tar::block); !padding) return pass_on(padding);

        switch (type) {
        case 'L': next_name_ = up_to_nul(*content); return {};
        case 'K': next_link_ = up_to_nul(*content); return {};
        case 'x': read_pax_records(*content); return {};
        case 'g':
        case 'V': return {};
        default: break;
        }
        const std::string name = next_name_.empty() ? name_in(header) : std::exchange(next_name_, {});
        const std::string link =
            next_link_.empty() ? std::string(up_to_nul(tar::link.in(header))) : std::exchange(next_link_, {});
        auto entry = entry_for(header, std::move(*content), link);
        if (!entry) return pass_on(entry);
        return add(name, std::move(*entry));
    }

    /// Each is "LENGTH key=value\n".
    void read_pax_records(std::string_view records) {
        for (;;) {
            const std::size_t length = parse_unsigned(records.substr(0, records.find(' '))).value_or(0);
            if (length == 0 || length > records.size()) return;
            std::string_view record = records.substr(0, length - 1);
            records.remove_prefix(length);
            take_until(record, ' ');
            const std::string_view key = take_until(record, '=');
            if (key == "path") next_name_ = up_to_nul(record);
            if (key == "linkpath") next_link_ = up_to_nul(record);
        }
    }

    Result<ArchiveEntry> entry_for(std::string_view header, std::string content, const std::string& link) {
        switch (header[tar::type.offset]) {
        case '\0':
        case '0':
        case '7': return ArchiveEntry{status_in(header, os::FileKind::regular), std::move(content)};
        case '1': return copy_of(link);
        case '2': return ArchiveEntry{status_in(header, os::FileKind::link), link};
        case '3': return ArchiveEntry{status_in(header, os::FileKind::character_device)};
        case '5': return ArchiveEntry{status_in(header, os::FileKind::folder)};
        default: return ArchiveEntry{status_in(header, os::FileKind::other)};
        }
    }

    Result<ArchiveEntry> copy_of(const std::string& name) {
        const auto path = path_inside(name);
        if (!path) return pass_on(path);
        const auto original = files_->entries().find(*path);
        if (original == files_->entries().end()) return fail("it holds a hard link to '{}', which it lacks", name);
        if (const auto charged = charge(consumed_, original->second.content.size()); !charged) return pass_on(charged);
        return original->second;
    }

    /// Whether all that is already there above `path` is folders.
    bool has_room_for(std::string_view path) const {
        for (;;) {
            path = path.substr(0, path.rfind('/'));
            if (path.empty()) return true;
            const auto above = files_->entries().find(path);
            if (above != files_->entries().end()) return above->second.status.kind == os::FileKind::folder;
        }
    }

    Result<> add(std::string_view name, ArchiveEntry entry) {
        const auto path = path_inside(name);
        if (!path) return pass_on(path);
        if (path->empty()) return {};
        if (!has_room_for(*path)) return fail("it holds '{}' below a link or a file", name);
        if (entry.status.kind != os::FileKind::folder && files_->entries().contains(*path)) files_->remove(*path);
        const std::size_t before = files_->entries().size();
        files_->add(*path, std::move(entry));
        const std::size_t after = files_->entries().size();
        if (++members_ > limits_.entries || after - 1 > limits_.entries) {
            return fail("it exceeds the limit of {} entries", limits_.entries);
        }
        return charge(name_bytes_, (after - before) * path->size()); // one deep name makes many folders
    }

    Gunzip input_;
    ArchiveLimits limits_;
    std::shared_ptr<os::MemoryFileSystem> files_ = std::make_shared<os::MemoryFileSystem>();
    std::string next_name_;
    std::string next_link_;
    std::uint64_t consumed_ = 0;
    std::uint64_t name_bytes_ = 0;
    std::size_t members_ = 0;
    bool short_read_ = false;
};

std::shared_ptr<os::MemoryFileSystem> without_wrapping_folder(std::shared_ptr<os::MemoryFileSystem> files) {
    const auto names = files->list("/");
    if (!names || names->size() != 1) return files;
    const std::string& name = names->front();
    const std::string wrapper = '/' + name + '/';
    if (name == "sys" || name == "proc" || name == "dev" || !files->entries().contains(wrapper + "sys")) return files;
    auto inner = std::make_shared<os::MemoryFileSystem>();
    for (const auto& [path, entry] : files->entries()) {
        if (path.starts_with(wrapper)) inner->add(std::string_view(path).substr(wrapper.size() - 1), entry);
    }
    return inner;
}

} // namespace

Result<std::shared_ptr<os::MemoryFileSystem>> unpack_archive(std::string_view bytes, ArchiveLimits limits) {
    return TarReader(bytes, limits).read_all().map(without_wrapping_folder);
}

} // namespace gpuward::sources
