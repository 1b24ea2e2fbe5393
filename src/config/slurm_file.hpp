#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/result.hpp"
#include "os/folder.hpp"

// The syntax that slurm.conf and gres.conf share.
namespace gpuward::config {

/// One line of KEY=VALUE pairs.
class SlurmLine {
public:
    static Result<SlurmLine> parse(std::string_view text);

    /// Keys are in lower case. The first says what kind of line it is.
    const std::string& first_key() const { return first_key_; }
    bool has(std::string_view key) const { return values_.contains(key); }
    /// Empty where the line lacks the key.
    std::string_view operator[](std::string_view key) const;
    /// Whether its NodeName list has the node.
    Result<bool> names_node(std::string_view node) const;

private:
    std::string first_key_;
    std::map<std::string, std::string, std::less<>> values_;
};

/// The text of the file at a path.
using TextSource = std::function<Result<std::string>(const std::string& path)>;

/// Reads below `root`, or the user's own files where it is null.
TextSource slurm_files_in(const os::Folder* root);

/// Hands over each line without its comment, with continued lines joined and Include lines followed. An error gets
/// the file and the line's number.
Result<> read_slurm_file(std::string_view text, const std::string& file, const TextSource& included,
                         const std::function<Result<>(std::string_view line)>& take);

/// The path of a file in the same folder.
std::string path_beside(std::string_view path, std::string_view name);

} // namespace gpuward::config
