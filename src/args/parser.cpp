#include <algorithm>

#include "args/arguments.hpp"
#include "args/help.hpp"
#include "base/text.hpp"

namespace gpuward::args {
namespace {

class Parser {
public:
    Parser(const Spec& spec, std::span<const Option> shared, std::span<const std::string> words)
        : operands_(spec.operands), options_(spec.options.begin(), spec.options.end()), words_(words) {
        options_.insert(options_.end(), shared.begin(), shared.end());
    }

    Result<Arguments> run() {
        bool options_ended = false;
        while (!words_.empty()) {
            const std::string_view word = take();
            Result<> step;
            if (options_ended || word.size() < 2 || word[0] != '-') {
                if (operands_ == Operands::none) return fail_usage("unexpected argument '{}'", word);
                arguments_.operands.emplace_back(word);
                options_ended |= operands_ == Operands::command_line;
            } else if (word == "--") {
                options_ended = true;
            } else {
                step = word[1] == '-' ? long_option(word.substr(2)) : short_options(word.substr(1));
            }
            if (!step) return pass_on(step);
        }
        return std::move(arguments_);
    }

private:
    std::string_view take() {
        const std::string_view word = words_.front();
        words_ = words_.subspan(1);
        return word;
    }

    Failure unknown(std::string_view name) const {
        std::vector<std::string_view> names(options_.size());
        std::ranges::transform(options_, names.begin(), &Option::name);
        const auto nearest = nearest_name(name, names);
        return fail_usage("unknown option --{}{}", name, nearest ? fmt::format("; did you mean --{}?", *nearest) : "");
    }

    Result<> long_option(std::string_view word) {
        const bool has_value = contains(word, "=");
        const std::string_view name = take_until(word, '=');
        const auto option =
            std::ranges::find_if(options_, [&](const Option& each) { return each.name == name || each.alias == name; });
        if (name.empty() || option == options_.end()) return unknown(name);
        if (has_value && option->is_flag()) return fail_usage("--{} takes no value", name);
        return has_value ? accept(*option, word) : accept_next(*option);
    }

    Result<> short_options(std::string_view letters) {
        while (true) {
            const auto option = std::ranges::find(options_, letters.front(), &Option::letter);
            if (option == options_.end()) return fail_usage("unknown option -{}", letters.front());
            letters.remove_prefix(1);
            if (letters.empty()) return accept_next(*option);
            if (!option->is_flag()) return accept(*option, letters.substr(letters.starts_with('=') ? 1 : 0));
            arguments_.options.emplace_back(option->name, "");
        }
    }

    static std::optional<std::string_view> choice_for(const Option& option, std::string_view value) {
        for (const std::string_view choice : choices_of(option)) {
            if (equal_ignoring_case(choice, trim(value))) return choice;
        }
        return std::nullopt;
    }

    bool next_is_value(const Option& option) const {
        if (words_.empty() || option.is_flag()) return false;
        if (option.needs_value()) return words_.front() != "--";
        if (choices_of(option).empty()) return parse_duration(words_.front()).has_value();
        return choice_for(option, words_.front()).has_value();
    }

    Result<> accept_next(const Option& option) {
        if (next_is_value(option)) return accept(option, take());
        if (option.needs_value()) {
            return fail_usage("--{} needs a value: {}", option.name, option.value);
        }
        arguments_.options.emplace_back(option.name, "");
        return {};
    }

    Result<> accept(const Option& option, std::string_view value) {
        if (const auto choices = choices_of(option); !choices.empty()) {
            const auto choice = choice_for(option, value);
            if (!choice) return fail_usage("--{}: '{}' is not one of {}", option.name, value, join(choices, ", "));
            value = *choice;
        }
        arguments_.options.emplace_back(option.name, value);
        return {};
    }

    Operands operands_;
    std::vector<Option> options_; // the command's own, then the shared ones
    std::span<const std::string> words_;
    Arguments arguments_;
};

} // namespace

Result<Arguments> parse(const Spec& spec, std::span<const Option> shared, std::span<const std::string> words) {
    return Parser(spec, shared, words).run();
}

} // namespace gpuward::args
