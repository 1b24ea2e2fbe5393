#include <algorithm>

#include "sim/layout_parts.hpp"

namespace gpuward::sim {
namespace {

constexpr int card_limit = 64;

void lay_out_module(const FolderWriter& folder, Driver generation, const Model& model) {
    const std::string_view name = driver_of(model);
    const FolderWriter module = folder.at(fmt::format("/sys/module/{}", name));
    const FolderWriter driver = folder.at(fmt::format("/sys/bus/pci/drivers/{}", name));
    module.line("initstate", "live");
    if (model.vendor == Vendor::hygon) module.line("version", "6.3.31");
    if (model.vendor == Vendor::amd && generation == Driver::packaged) module.line("version", "6.12.12");
    module.line("parameters/bad_page_threshold", model.is_apu() && model.has_ecc ? 0 : -1);
    module.link(fmt::format("drivers/pci:{}", name), driver.path());
    driver.link("module", module.path());
    if (model.vendor == Vendor::hygon) folder.at("/dev").character_device("mkfd", 236, 0);
}

void lay_out_board(const FolderWriter& folder, const SimDevice& device) {
    const Model& model = *device.model;
    const bool old = device.condition.old_firmware;
    if (device.unique_id != 0) {
        folder.failing_with(device.condition.resetting ? EPERM : 0)
            .line("unique_id", fmt::format("{:016x}", device.unique_id));
    }
    folder.line("vbios_version", fmt::format("113-D{:04X}00-{}", model.device_id, old ? "064" : "073"));
    const FolderWriter firmware = folder.folder("fw_version");
    firmware.line("mec_fw_version", "0x0000005c");
    firmware.line("rlc_fw_version", "0x00000011");
    firmware.line("sdma_fw_version", "0x00000009");
    firmware.line("sos_fw_version", "0x00270082");
    firmware.line("smc_fw_version", old ? "0x00443b00" : "0x00443f00");
    if (!model.has_eeprom) return;
    folder.line("product_name", model.name);
    folder.line("product_number", fmt::format("102-D{:04X}-00", model.device_id));
    folder.line("serial_number", 692'200'000'000 + device.unique_id % 100'000'000);
}

void lay_out_memory(const FolderWriter& folder, Driver driver, const SimDevice& device, const Activity& now) {
    const Model& model = *device.model;
    const FolderWriter counters = folder.failing_with(device.condition.hung ? sources::never_returns : 0);
    for (const std::string_view pool : {"vram", "vis_vram"}) {
        if (model.vram_bytes == 0 && driver == Driver::newest) break;
        folder.line(fmt::format("mem_info_{}_total", pool), model.vram_bytes);
        counters.line(fmt::format("mem_info_{}_used", pool), now.vram_used_bytes);
    }
    folder.line("mem_info_gtt_total", model.is_apu() ? model.shared_bytes : model.has_fan ? 32 * GiB : 512 * GiB);
    folder.line("mem_info_gtt_used", now.gtt_used_bytes);
    if (!model.is_apu()) folder.line("mem_info_vram_vendor", "hynix");
}

void lay_out_ras(const FolderWriter& ras, Driver driver, const SimDevice& device) {
    const Model& model = *device.model;
    const Condition& condition = device.condition;
    const bool has_aca = model.dies > 1 && driver != Driver::linux_6_12;
    const auto counters = [&](std::string_view block, int uncorrectable) {
        const std::string counts =
            fmt::format("ue: {}\nce: 0{}", uncorrectable, has_aca || block == "umc" ? "\nde: 0" : "");
        ras.line(has_aca ? fmt::format("aca_{}", block) : fmt::format("{}_err_count", block),
                 condition.resetting ? "Query currently inaccessible" : counts);
    };
    ras.line("features", model.memory_errors_go_to_cpu ? "feature mask: 0xe" : "feature mask: 0xef");
    for (const std::string_view block : {"sdma", "gfx", "mmhub"}) counters(block, 0);
    if (!model.memory_errors_go_to_cpu) {
        counters("umc", condition.uncorrectable_errors);
        for (const std::string_view block : {"pcie_bif", "hdp", "xgmi_wafl"}) counters(block, 0);
    }
    if (model.is_apu()) return;
    std::string pages;
    for (int page = 0; page < condition.retired_pages + condition.unretirable_pages; ++page) {
        pages +=
            fmt::format("{:#010x} : 0x00001000 : {}\n", 0x3c2e10 + page, page < condition.retired_pages ? 'R' : 'F');
    }
    ras.bytes("gpu_vram_bad_pages", pages);
}

void lay_out_hive(const FolderWriter& folder, const SimNode& node, const SimDevice& device) {
    std::string links;
    std::string hops;
    int physical_id = 0;
    for (const SimDevice& member : node.devices) {
        if (member.hive_id != device.hive_id || member.condition.unbound) continue;
        const bool itself = &member == &device;
        links += itself || hops_between(device, member) > 1 ? "00 " : "01 ";
        hops += itself ? "00 " : fmt::format("4{} ", hops_between(device, member));
        if (member.probe_rank < device.probe_rank) ++physical_id;
    }
    folder.line("xgmi_hive_info/xgmi_hive_id", device.hive_id);
    folder.line("xgmi_device_id", device.unique_id);
    folder.line("xgmi_physical_id", physical_id);
    folder.line("xgmi_num_links", links);
    folder.line("xgmi_num_hops", hops);
}

/// Seven more pairs of DRM nodes come with each device, used or not, until the card numbers run out.
void lay_out_partitions(const FolderWriter& folder, const SimDevice& device, const KfdGpu& first) {
    folder.line("current_compute_partition", device.partitions > 1 ? "CPX" : "SPX");
    folder.line("available_compute_partition", device.model->dies == 8 ? "SPX, DPX, QPX, CPX" : "SPX, TPX, CPX");
    folder.line("current_memory_partition", "NPS1");
    for (int extra = 1; extra < std::min(8, card_limit - first.card); ++extra) {
        const std::string name = fmt::format("amdgpu_xcp_{}", device.probe_rank * 7 + extra - 1);
        const FolderWriter platform = folder.at("/sys/devices/platform/" + name);
        platform.line("uevent", "MODALIAS=platform:" + name);
        platform.link("subsystem", "/sys/bus/platform");
        platform.at("/sys/bus/platform/devices").link(name, platform.path());
        lay_out_drm_node(platform, first.card + extra);
        lay_out_drm_node(platform, first.render_minor + extra);
    }
}

} // namespace

void lay_out_amdgpu(const FolderWriter& folder, const NodeAtTime& moment, const KfdGpu& first) {
    const SimDevice& device = moment.device_of(first);
    const Model& model = *device.model;
    const Activity now = activity_of(moment.node, first.place.device, moment.elapsed);
    lay_out_module(folder, moment.node.driver, model);
    lay_out_drm_node(folder, first.card);
    lay_out_drm_node(folder, first.render_minor);
    lay_out_board(folder, device);
    lay_out_memory(folder, moment.node.driver, device, now);
    if (!model.virtual_function) folder.line("pcie_replay_count", 0);
    if (model.has_sensors) lay_out_sensors(folder, moment, device, now);
    if (model.has_ecc) lay_out_ras(folder.folder("ras"), moment.node.driver, device);
    if (device.hive_id != 0) lay_out_hive(folder, moment.node, device);
    if (model.dies > 1) lay_out_partitions(folder, device, first);
}

} // namespace gpuward::sim
