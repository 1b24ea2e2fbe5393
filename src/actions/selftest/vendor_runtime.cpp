#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>

#include "actions/selftest/gpu_runtime.hpp"
#include "actions/selftest/libraries.hpp"
#include "base/text.hpp"

namespace gpuward::selftest {
namespace {

using abi::RuntimeObject;
using kernels::Kernel;

constexpr int not_called = -1;
constexpr int first_capability_with_our_matrix_shape = 75;

/// The GPU took the work and did not finish it. Any other error is about the software around it.
bool is_the_gpus_error(int code) {
    return code == abi::ecc_uncorrectable || code == abi::cuda_nvlink_uncorrectable || code == abi::illegal_address ||
           code == abi::launch_timeout || (code >= abi::cuda_first_exception && code <= abi::launch_failure);
}

/// Without the file's name, which is in a new folder each time and would keep equal findings apart.
std::string_view first_error_in(std::string_view log) {
    const std::size_t error = log.find("error");
    std::string_view rest = trim(error == std::string_view::npos ? log : log.substr(error));
    return rest.empty() ? "it gave no reason" : take_line(rest);
}

class VendorRuntime final : public GpuRuntime {
public:
    VendorRuntime(std::vector<Gpu> gpus, const std::string& folder)
        : gpus_(std::move(gpus)), is_cuda_(gpus_.front().vendor == Vendor::nvidia), devices_(gpus_.size()) {
        const auto library = load_runtime_library(gpus_.front().vendor, folder);
        if (!library) {
            TrialStop stop = doubt_since("there is no runtime: " + library.error().message);
            stop.action = "Install the runtime that jobs use, or name its folder in selftest.runtime_folder.";
            give_up(std::move(stop));
            return;
        }
        runtime_ = *library;
        int count = 0;
        call(abi::init, 0);
        call(abi::count_devices, &count);
        if (std::cmp_not_equal(count, gpus_.size()))
            doubt(fmt::format("the runtime shows {} in place of {}", counted(count, "GPU"), gpus_.size()));
    }

    OpenedGpu open(int gpu) override {
        Device& device = devices_[gpu];
        call(abi::get_device, &device.number, gpu);
        confirm_address(gpu);
        // By default a wait spins, and with fewer cores than GPUs the spinning would decide the speeds.
        if (is_cuda_) call(abi::cuda_set_flags, device.number, abi::wait_by_sleeping);
        if (is_cuda_) call(abi::cuda_retain_context, &device.context, device.number);
        select(gpu);
        if (!is_cuda_) call(abi::hip_set_flags, abi::wait_by_sleeping);
        OpenedGpu opened;
        opened.units =
            std::clamp<int>(attribute(is_cuda_ ? abi::cuda_unit_count : abi::hip_unit_count), 1, kernels::unit_limit);
        opened.why_no_matrix_units = is_cuda_ ? load_ptx() : compile_and_load();
        std::size_t free = 0, total = 0;
        call(abi::get_memory, &free, &total);
        opened.free_bytes = free;
        return opened;
    }

    void select(int gpu) override {
        selected_ = &devices_[gpu];
        is_cuda_ ? call(abi::cuda_set_context, selected_->context) : call(abi::hip_set_device, selected_->number);
    }

    std::optional<Address> allocate(std::size_t bytes) override {
        Address address = 0;
        const int code = attempt(runtime_, abi::allocate, &address, bytes);
        if (code != abi::out_of_memory) heed(code, name_of(abi::allocate));
        return code == 0 ? std::optional(address) : std::nullopt;
    }

    std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
        void* memory = nullptr;
        call(abi::allocate_pinned, &memory, bytes, 0);
        if (trouble()) return nullptr;
        return {memory, [this](void* pinned) { call(abi::release_pinned, pinned); }};
    }

    void launch(const kernels::KernelCall& wanted) override {
        kernels::KernelCall own = wanted;
        void* arguments[] = {&own.data, &own.tally, &own.first, &own.seed, &own.form};
        call(abi::launch, function_of(own.kernel), own.groups, 1, 1, kernels::group_size, 1, 1, 0, nullptr, arguments,
             nullptr);
    }

    void copy_to_gpu(Address to, const void* from, std::size_t bytes) override {
        call(abi::copy_to_gpu, to, from, bytes);
    }

    void copy_from_gpu(void* to, Address from, std::size_t bytes) override {
        call(abi::copy_from_gpu, to, from, bytes);
    }

    bool reach(int peer) override {
        int is_possible = 0;
        call(abi::can_access_peer, &is_possible, selected_->number, devices_[peer].number);
        if (is_possible == 0) return false;
        const int code = is_cuda_ ? attempt(runtime_, abi::cuda_enable_peer, devices_[peer].context, 0)
                                  : attempt(runtime_, abi::hip_enable_peer, devices_[peer].number, 0);
        return code == 0 || code == abi::peer_already_enabled;
    }

    void copy_to_peer(int peer, Address to, Address from, std::size_t bytes) override {
        is_cuda_ ? call(abi::cuda_copy_to_peer, to, devices_[peer].context, from, selected_->context, bytes)
                 : call(abi::hip_copy_to_peer, to, devices_[peer].number, from, selected_->number, bytes);
    }

    void finish() override { call(abi::synchronize); }

private:
    struct Device {
        int number = 0;
        RuntimeObject context = nullptr;
        std::array<RuntimeObject, kernels::kernel_count> functions{};
    };

    template <class Signature>
    const char* name_of(const abi::Entry<Signature>& entry) const {
        return is_cuda_ ? entry.cuda : entry.hip;
    }

    template <class Signature>
    Signature* find(void* library, const abi::Entry<Signature>& entry) const {
        return reinterpret_cast<Signature*>(::dlsym(library, name_of(entry)));
    }

    template <class Signature, class... Arguments>
    int attempt(void* library, const abi::Entry<Signature>& entry, Arguments... arguments) {
        if (trouble()) return not_called;
        if (Signature* function = find(library, entry)) return function(arguments...);
        doubt(fmt::format("the runtime has no {}", name_of(entry)));
        return not_called;
    }

    template <class Signature, class... Arguments>
    void call(const abi::Entry<Signature>& entry, Arguments... arguments) {
        heed(attempt(runtime_, entry, arguments...), name_of(entry));
    }

    void heed(int code, std::string_view function) {
        if (code == 0 || trouble()) return;
        const char* name = nullptr;
        if (is_cuda_) attempt(runtime_, abi::cuda_error_name, code, &name);
        if (auto* name_error = is_cuda_ ? nullptr : find(runtime_, abi::hip_error_name)) name = name_error(code);
        const std::string message = fmt::format("{} gave {} ({})", function, name != nullptr ? name : "an error", code);
        is_the_gpus_error(code) ? give_up({TrialStop::Kind::crash, message}) : doubt(message);
    }

    int attribute(int which) {
        int value = 0;
        call(abi::get_attribute, &value, which, selected_->number);
        return value;
    }

    /// HIP gives a partition's number as the function, so that is left out.
    void confirm_address(int gpu) {
        std::array<char, 64> text{};
        call(abi::get_pci_address, text.data(), static_cast<int>(text.size() - 1), devices_[gpu].number);
        const auto found = PciAddress::parse(text.data()), wanted = gpus_[gpu].pci;
        const bool is_it = found && wanted && found->domain == wanted->domain && found->bus == wanted->bus &&
                           found->device == wanted->device;
        if (!is_it) doubt(fmt::format("the runtime opened {} in place of {}", text.data(), gpus_[gpu].id()));
    }

    RuntimeObject& function_of(Kernel kernel) { return selected_->functions[static_cast<std::size_t>(kernel)]; }

    RuntimeObject load_general_kernels(const void* image) {
        RuntimeObject module = nullptr;
        call(abi::load_module, &module, image);
        for (const Kernel kernel : {Kernel::fill, Kernel::verify, Kernel::integer, Kernel::fp32, Kernel::fp64})
            call(abi::get_kernel, &function_of(kernel), module, kernels::name_of(kernel));
        return module;
    }

    // These two return why there is no matrix kernel.

    std::string load_ptx() {
        load_general_kernels(kernels::general_ptx());
        const int capability = 10 * attribute(abi::cuda_capability_major) + attribute(abi::cuda_capability_minor);
        if (capability < first_capability_with_our_matrix_shape) return "matrix units are tested from Turing on";
        RuntimeObject module = nullptr;
        call(abi::load_module, &module, kernels::matrix_ptx());
        call(abi::get_kernel, &function_of(Kernel::matrix), module, kernels::name_of(Kernel::matrix));
        return {};
    }

    std::string compile_and_load() {
        std::string target = hip_target();
        std::string& code = code_by_target_[target];
        if (code.empty()) code = compile_for(target);
        RuntimeObject module = load_general_kernels(code.data());
        const int missing =
            attempt(runtime_, abi::get_kernel, &function_of(Kernel::matrix), module, kernels::name_of(Kernel::matrix));
        return missing != 0 ? "we know of no matrix units on " + target.substr(0, target.find(':')) : "";
    }

    /// As the runtime has it, which HSA_OVERRIDE_GFX_VERSION can make differ from the driver's.
    std::string hip_target() {
        std::string properties(abi::hip_properties_size, '\0');
        call(abi::hip_get_properties, properties.data(), selected_->number);
        const std::size_t start = properties.find("gfx", abi::hip_product_name_size);
        if (start != std::string::npos) return properties.c_str() + start;
        doubt("the runtime names no architecture");
        return {};
    }

    std::string compile_for(const std::string& target) {
        if (trouble()) return {};
        void* const compiler = load_compiler_library(runtime_);
        const std::string target_option = "--offload-arch=" + target;
        const char* options[] = {target_option.c_str(), "-O3"};
        RuntimeObject program = nullptr;
        const auto text_from = [&](const auto& size_entry, const auto& text_entry) {
            std::size_t size = 0;
            attempt(compiler, size_entry, program, &size);
            std::string text(size, '\0');
            return size > 0 && attempt(compiler, text_entry, program, text.data()) == 0 ? text : "";
        };
        const bool has_compiled =
            attempt(compiler, abi::rtc_create, &program, kernels::hip_source(), "selftest", 0, nullptr, nullptr) == 0 &&
            attempt(compiler, abi::rtc_compile, program, static_cast<int>(std::size(options)), options) == 0;
        std::string code = has_compiled ? text_from(abi::rtc_code_size, abi::rtc_code) : "";
        if (code.empty()) {
            const std::string log = program != nullptr ? text_from(abi::rtc_log_size, abi::rtc_log) : "";
            doubt(fmt::format("hiprtc does not compile our kernels for {}: {}", target, first_error_in(log)));
        }
        return code;
    }

    std::vector<Gpu> gpus_;
    bool is_cuda_;
    std::vector<Device> devices_;
    Device* selected_ = nullptr;
    void* runtime_ = nullptr;
    std::map<std::string, std::string> code_by_target_;
};

} // namespace

std::unique_ptr<GpuRuntime> load_vendor_runtime(std::vector<Gpu> gpus, const std::string& folder) {
    return std::make_unique<VendorRuntime>(std::move(gpus), folder);
}

} // namespace gpuward::selftest
