#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "visibility/diagnosis.hpp"

namespace gpuward::visibility {
namespace {

std::size_t entry_count(std::string_view list) {
    return static_cast<std::size_t>(std::count(list.begin(), list.end(), ',')) + 1;
}

/// Goes through the variables in the runtimes' order. Their faults interact, so all of them share one fix.
class RocmDiagnosis {
public:
    explicit RocmDiagnosis(const DiagnosisContext& diagnosis)
        : diagnosis_(diagnosis),
          machine_(diagnosis.machine),
          reachable_(machine_.reachable(Stack::rocm)),
          has_nvidia_(!diagnosis.layers.cuda_access.empty()),
          rocr_value_(diagnosis.value_of(rocr_variable)),
          hip_name_(variable_for_hip(diagnosis.environment)),
          rocr_meant_(reachable_) {}

    void run() {
        if (reachable_.empty()) return;
        check_override();
        if (rocr_value_) check_rocr();
        if (rocr_value_ != "") check_after_rocr(); // an empty list hides every GPU, so the rest have no effect
        for (auto& [variable, message] : found_) diagnosis_.problem(variable, std::move(message), fix_);
        if (found_.empty() && !diagnosis_.layers.hip.empty()) add_notes();
    }

private:
    void report(std::string_view variable, std::string message) { found_.emplace_back(variable, std::move(message)); }

    void change(std::string_view name, std::optional<std::string> value) {
        std::erase_if(fix_, [&](const Change& earlier) { return earlier.name == name; });
        if (value || diagnosis_.value_of(name)) fix_.push_back({name, std::move(value)});
    }

    /// Makes HIP show `meant`. CUDA_VISIBLE_DEVICES is left alone where NVIDIA's GPUs need it.
    void change_hip_list(const Gpus& meant) {
        const bool everything = meant.empty() || meant == rocr_meant_;
        const bool cuda_stays = has_nvidia_ && diagnosis_.value_of(cuda_variable);
        if (!cuda_stays) change(cuda_variable, std::nullopt);
        if (everything && !cuda_stays) return change(hip_variable, std::nullopt);
        change(hip_name_ == cuda_variable && !cuda_stays ? cuda_variable : hip_variable,
               positions_text(everything ? rocr_meant_ : meant, rocr_meant_));
    }

    void check_override() {
        if (!override_is_malformed(diagnosis_.environment)) return;
        report(override_variable, fmt::format("{} is not of the form 9.0.10, so ROCr fails to start.",
                                              in_quotes(*diagnosis_.value_of(override_variable))));
        change(override_variable, version_from_target(*diagnosis_.value_of(override_variable)));
    }

    /// "gfx90a" is 9.0.10.
    static std::optional<std::string> version_from_target(std::string_view target) {
        if (!target.starts_with("gfx") || target.size() < 6 || target.size() > 7) return std::nullopt;
        const auto major = parse_unsigned(target.substr(3, target.size() - 5));
        const auto minor = parse_unsigned(target.substr(target.size() - 2, 1), 16);
        const auto stepping = parse_unsigned(target.substr(target.size() - 1), 16);
        if (!major || *major > 63 || !minor || !stepping) return std::nullopt;
        return fmt::format("{}.{}.{}", *major, *minor, *stepping);
    }

    void check_rocr() {
        if (rocr_value_->empty()) {
            const std::string message = "It is set but empty, which hides every AMD and Hygon GPU.";
            const Changes fix{{rocr_variable, std::nullopt}};
            if (diagnosis_.layers.cuda.empty()) return diagnosis_.problem(rocr_variable, message, fix);
            return diagnosis_.note(rocr_variable, message);
        }
        const Filtered list = filter_as_rocr(*rocr_value_, machine_, reachable_);
        rocr_meant_ = list.kept;
        if (list.faults.empty()) return;
        const Intent intent = guess_intent(*rocr_value_, machine_, reachable_, reachable_);
        report(rocr_variable,
               describe_faults(list, "ROCr", reachable_.size()) + describe_miscount(machine_, intent, reachable_));
        rocr_meant_ = intent.gpus.empty() ? reachable_ : intent.gpus;
        change(rocr_variable,
               intent.gpus.empty() ? std::nullopt : std::optional(positions_text(intent.gpus, reachable_)));
    }

    void check_after_rocr() {
        if (diagnosis_.value_of(hip_name_) == "") return check_empty_hip();
        if (!hip_name_.empty()) check_hip();
        check_ignored_lists();
        check_pytorch();
        if (!found_.empty()) complete_fix();
        check_ordinal();
    }

    void check_hip() {
        const std::string_view value = *prepared_for_hip(diagnosis_.environment, hip_name_);
        const Gpus& offered = diagnosis_.layers.rocr.empty() ? rocr_meant_ : diagnosis_.layers.rocr;
        const Filtered list = filter_as_hip(value, machine_, offered);
        if (hip_name_ == cuda_variable && has_nvidia_ && !list.by_index && list.kept.empty()) {
            return diagnosis_.note(cuda_variable, "HIP obeys it too, finds none of its own GPUs in it, and shows none.",
                                   {{hip_variable, positions_text(offered, offered)}});
        }
        const bool doubled = rocr_value_ == value && list.kept != rocr_meant_;
        if (list.faults.empty() && !doubled) return;

        const Intent intent = doubled ? Intent{rocr_meant_} : guess_intent(value, machine_, rocr_meant_, reachable_);
        std::vector<std::string> sentences;
        if (hip_name_ == cuda_variable)
            sentences.emplace_back("HIP obeys this variable too, and applies it after ROCr.");
        if (doubled) sentences.push_back(fmt::format("The same list is in {}, so it is applied twice.", rocr_variable));
        if (rocr_value_ && (doubled || list.by_index)) {
            sentences.push_back(
                fmt::format("HIP counts from 0 again within what ROCr leaves ({}).", gpus_text(offered)));
        }
        if (!list.faults.empty()) sentences.push_back(describe_faults(list, "HIP", offered.size()));
        report(hip_name_, join(sentences, " ") + describe_miscount(machine_, intent, rocr_meant_));
        if (doubled && fix_.empty())
            change(rocr_variable, positions_text(rocr_meant_, reachable_)); // the fix shows which list is kept
        change_hip_list(intent.gpus);
    }

    void check_empty_hip() {
        report(hip_name_,
               "It is set but empty, which is not the same as unset. That hides every GPU from HIP since "
               "ROCm 5.6, but older releases such as 5.2 take it as unset and use them all. Unset it to "
               "use the GPUs; the fix below hides them in every release.");
        change(rocr_variable, "");
    }

    void check_ignored_lists() {
        for (const auto name : {hip_variable, cuda_variable}) {
            if (!diagnosis_.value_of(name) || prepared_for_hip(diagnosis_.environment, name)) continue;
            report(name, "The value is two quote characters, which HIP takes as unset: it hides nothing.");
            change(name, std::nullopt);
        }
        const auto cuda = diagnosis_.value_of(cuda_variable);
        if (hip_name_ != hip_variable || !cuda || cuda == diagnosis_.value_of(hip_variable)) return;
        const std::string refusal = fmt::format("{} to start when it differs from {}.",
                                                cuda->empty() ? "Ray refuses" : "Ray and vLLM refuse", hip_variable);
        if (has_nvidia_) return diagnosis_.note(cuda_variable, refusal);
        report(cuda_variable, fmt::format("HIP ignores it, because {} is set. {}", hip_variable, refusal));
        change(cuda_variable, std::nullopt);
    }

    void check_ordinal() {
        const auto value = prepared_for_hip(diagnosis_.environment, ordinal_variable);
        if (!value) return;
        const Filtered list = filter_as_hip(*value, machine_, rocr_meant_);
        const Layers repaired = work_out_layers(machine_, with_changes(diagnosis_.environment, fix_));
        if (repaired.opencl == repaired.hip && list.faults.empty()) return;
        std::string message = "HIP and ROCr ignore this variable; only OpenCL obeys it.";
        if (!list.faults.empty()) message += " " + describe_faults(list, "OpenCL", rocr_meant_.size());
        report(ordinal_variable, std::move(message));

        const Gpus meant = guess_intent(*value, machine_, rocr_meant_, reachable_).gpus;
        if (hip_name_.empty() && !meant.empty() && meant != rocr_meant_ && rocr_value_ != value) {
            change(rocr_variable, positions_text(meant, reachable_));
        }
        change(ordinal_variable, std::nullopt);
    }

    /// PyTorch counts the entries itself, so it can refuse a list that the runtimes accept.
    void check_pytorch() {
        if (!rocr_value_) return;
        const auto hip = diagnosis_.value_of(hip_variable);
        const std::size_t entries = entry_count(*rocr_value_);
        if (hip && entry_count(*hip) > entries) {
            report(hip_variable,
                   fmt::format("PyTorch refuses to start when it has more entries than {}.", rocr_variable));
        }
        if (rocr_value_->ends_with(',') && entries == rocr_meant_.size() + 1 && (!hip || !found_.empty())) {
            report(rocr_variable, fmt::format("ROCr overlooks the trailing comma, but PyTorch counts {} for it.",
                                              counted(entries, "GPU")));
            change(rocr_variable, positions_text(rocr_meant_, reachable_));
        }
    }

    /// HIP's list may work today and break once ROCr's is corrected, so it is checked again with the fix applied.
    void complete_fix() {
        const Environment repaired = with_changes(diagnosis_.environment, fix_);
        const std::string_view name = variable_for_hip(repaired);
        if (name.empty() || (has_nvidia_ && name == cuda_variable)) return;
        const Filtered list = filter_as_hip(*prepared_for_hip(repaired, name), machine_, rocr_meant_);
        const std::string_view value = *find_variable(repaired, name);
        if (find_variable(repaired, rocr_variable) == value && list.kept != rocr_meant_) {
            change(rocr_variable, positions_text(list.kept.empty() ? rocr_meant_ : list.kept, reachable_));
            change_hip_list({});
        } else if (!list.faults.empty() || value.ends_with(',')) {
            change_hip_list(list.kept);
        }
    }

    void add_notes() const {
        if (rocr_value_) {
            note_smi_numbers(rocr_variable, *rocr_value_, diagnosis_.layers.rocr);
        } else if (!hip_name_.empty()) {
            note_smi_numbers(hip_name_, *diagnosis_.value_of(hip_name_), diagnosis_.layers.hip);
        }
        if (rocr_value_ && !diagnosis_.value_of(hip_variable)) {
            diagnosis_.note(rocr_variable, fmt::format("Ray refuses to start unless {} is set as well.", hip_variable),
                            {{hip_variable, positions_text(diagnosis_.layers.hip, diagnosis_.layers.rocr)}});
        }
        if (!hip_name_.empty() && contains(*diagnosis_.value_of(hip_name_), "GPU-")) {
            diagnosis_.note(hip_name_, "UUIDs here need ROCm 6.2, and many versions of vLLM refuse them.",
                            {{hip_name_, positions_text(diagnosis_.layers.hip, diagnosis_.layers.rocr)}});
        }
        if (!has_nvidia_ && diagnosis_.value_of(order_variable)) {
            diagnosis_.note(order_variable, "HIP ignores this variable: its order is KFD's, not the PCI order.");
        }
    }

    /// A number in range may be intended, so this only notes which GPUs it would mean in rocm-smi's order.
    void note_smi_numbers(std::string_view name, std::string_view value, const Gpus& got) const {
        if (reachable_.size() != machine_.all_of(Stack::rocm).size() || got.size() == reachable_.size()) return;
        const Gpus meant = read_as_smi_numbers(value, machine_, reachable_);
        if (meant.empty() || std::is_permutation(meant.begin(), meant.end(), got.begin(), got.end())) return;
        diagnosis_.note(name,
                        fmt::format("The runtime counts in another order than rocm-smi, amd-smi, Slurm and gpuward, "
                                    "so {} selects {}. If the numbers came from rocm-smi, you want {}.",
                                    in_quotes(value), gpus_text(got), gpus_text(meant)),
                        {{name, positions_text(meant, reachable_)}});
    }

    const DiagnosisContext& diagnosis_;
    const Machine& machine_;
    const Gpus reachable_;
    const bool has_nvidia_;
    const std::optional<std::string_view> rocr_value_;
    const std::string_view hip_name_;
    Gpus rocr_meant_; // what ROCr shows once the fix is made
    std::vector<std::pair<std::string_view, std::string>> found_;
    Changes fix_;
};

} // namespace

void diagnose_rocm(const DiagnosisContext& diagnosis) {
    RocmDiagnosis(diagnosis).run();
}

} // namespace gpuward::visibility
