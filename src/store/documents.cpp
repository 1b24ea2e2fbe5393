#include "store/documents.hpp"

#include <fcntl.h>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "os/raw_io.hpp"
#include "os/trusted_files.hpp"

namespace gpuward::store {
namespace {

constexpr std::size_t older_file_limit = 4 * MiB;

Result<std::string> read_older_file(const std::string& name, const std::string& folder) {
    const auto real_folder = os::trusted_folder(folder);
    if (!real_folder) return pass_on(real_folder);
    const std::string path = fmt::format("{}/{}.json", *real_folder, name);
    const auto file = os::open_trusted_file(path, O_RDONLY);
    if (!file) return pass_on(file);
    auto text = os::read_descriptor(file->get(), os::ReadMode::to_end, older_file_limit);
    if (!text) return fail_system(text.error(), "cannot read " + path);
    return std::move(*text);
}

std::string taken_in_name(const std::string& name) {
    return name + " as taken in";
}

} // namespace

std::optional<std::string> get_document(Database& database, std::string_view name) {
    return database.one<std::string>("SELECT content FROM documents WHERE name = ?", name);
}

void put_document(Database& database, std::string_view name, std::string_view content) {
    database.run(
        "INSERT INTO documents VALUES(?1, ?2) ON CONFLICT(name) DO UPDATE SET content = ?2 WHERE content != ?2", name,
        content);
}

std::string joined_lines(const std::vector<std::string>& items) {
    return join(items, "\n");
}

std::vector<std::string> lines_of(std::string_view text) {
    return mapped(split(text, '\n'), [](std::string_view line) { return std::string(line); });
}

Result<std::optional<std::string>> document_or_older_file(Database* database, const std::string& name,
                                                          const std::string& folder) {
    auto document = database != nullptr ? get_document(*database, name) : std::nullopt;
    const auto file = read_older_file(name, folder);
    if (file && (!document || get_document(*database, taken_in_name(name)) != *file)) return *file;
    const bool is_absent = !file && (file.error().system_code == ENOENT || file.error().system_code == ENOTDIR);
    if (document || is_absent) return document;
    return pass_on(file);
}

void replace_document_and_older_file(Database& database, const std::string& name, const std::string& folder,
                                     std::string_view content) {
    put_document(database, name, content);
    if (const auto file = read_older_file(name, folder)) put_document(database, taken_in_name(name), *file);
    database.make_durable();
}

bool has_older_file_to_take_in(Database& database, const std::string& name, const std::string& folder) {
    const auto file = read_older_file(name, folder);
    return file && get_document(database, taken_in_name(name)) != *file;
}

} // namespace gpuward::store
