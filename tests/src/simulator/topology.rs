//! What AMD's driver would show in sysfs: a CPU (node 0) and one small GPU (node 1).

use std::fs;
use std::path::PathBuf;

use super::Gpu;
use crate::Sandbox;

/// `driver.cpp` has the same number.
const GPU_ID: u64 = 4242;
const VENDOR_AMD: u64 = 0x1002;
const DOORBELL_TYPE_2: u64 = 2 << 12;
/// Shared virtual memory. With it, the runtime asks for no second address of host memory.
const SVM_SUPPORTED: u64 = 1 << 27;
const LINK_PCI_EXPRESS: u64 = 2;

/// Writes the files into the sandbox, unless they are there, and returns their directory.
pub(super) fn write(sandbox: &Sandbox, gpu: Gpu) -> PathBuf {
    let directory = sandbox.path(format!("topology-{gpu}"));
    if directory.exists() {
        return directory;
    }
    let (version, wave_size) = match gpu {
        Gpu::Gfx90a => (90010, 64),
        Gpu::Gfx942 => (90402, 64),
        Gpu::Gfx1100 => (110000, 32),
        Gpu::Sm80 => unreachable!("{gpu} is not AMD's"),
    };
    // The runtime holds this against the same file.
    let cpus = fs::read_to_string("/proc/cpuinfo").expect("/proc is mounted");
    let cores = cpus.lines().filter(|line| line.starts_with("processor")).count() as u64;

    let properties = |file: &str, pairs: &[(&str, u64)]| {
        let text: String = pairs.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        sandbox.write(directory.join(file), text);
    };
    properties(
        "system_properties",
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
    );
    properties(
        "nodes/0/properties",
        &[
            ("cpu_cores_count", cores),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("io_links_count", 1),
        ],
    );
    properties(
        "nodes/1/properties",
        &[
            ("cpu_cores_count", 0),
            ("simd_count", 8),
            ("mem_banks_count", 1),
            ("io_links_count", 1),
            ("simd_id_base", 0x8000_1000),
            ("max_waves_per_simd", 8),
            ("lds_size_in_kb", 64),
            ("wave_front_size", wave_size),
            ("array_count", 1),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", 2),
            ("simd_per_cu", 4),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", version),
            ("vendor_id", VENDOR_AMD),
            ("device_id", 1),
            ("drm_render_minor", 128),
            ("num_cp_queues", 8),
            ("max_engine_clk_fcompute", 1000),
            ("local_mem_size", 0),
            ("fw_version", 600),
            ("capability", DOORBELL_TYPE_2 | SVM_SUPPORTED),
            ("num_xcc", 1),
        ],
    );
    properties("nodes/0/mem_banks/0/properties", &[("heap_type", 0), ("size_in_bytes", 8 << 30)]);
    properties(
        "nodes/1/mem_banks/0/properties",
        &[("heap_type", 1), ("size_in_bytes", 4 << 30), ("width", 64), ("mem_clk_max", 1000)],
    );
    for (from, to) in [(0, 1), (1, 0)] {
        properties(
            &format!("nodes/{from}/io_links/0/properties"),
            &[
                ("type", LINK_PCI_EXPRESS),
                ("node_from", from),
                ("node_to", to),
                ("weight", 20),
                ("flags", 1),
            ],
        );
    }
    for (file, value) in [("generation_id", 1), ("nodes/0/gpu_id", 0), ("nodes/1/gpu_id", GPU_ID)] {
        sandbox.write(directory.join(file), format!("{value}\n"));
    }
    directory
}
