//! What the splitter knows of OpenMP's runtimes, and of the code that compilers generate for them.

use std::ops::RangeInclusive;

/// Only the GPU runtime defines it.
pub(crate) const KERNEL_START: &[u8] = b"__kmpc_target_init";
/// The LDS through which the warps of a reduction exchange their values.
pub(crate) const REDUCTION_BUFFER: &[u8] = b"__openmp_nvptx_data_transfer_temporary_storage";

/// The host serves the GPU's calls if the image has this variable. LLVM removes it if no code is left that uses it.
pub(crate) const RPC_CLIENT: &[u8] = b"__llvm_rpc_client";

/// The variables that the optimiser edits together with their kernel are named after it.
const KERNEL_SUFFIXES: [&str; 3] = ["_kernel_environment", "_dynamic_environment", "_exec_mode"];

/// The parameters in which the runtimes take a function that the compiler has outlined, by how the
/// routines' names start. The arguments that follow those of a fork are the user's values.
const OUTLINED_PARAMETERS: [(&str, RangeInclusive<u32>); 15] = [
    ("__kmpc_fork_call", 2..=2),
    ("__kmpc_fork_teams", 2..=2),
    ("__kmpc_parallel_51", 5..=6),
    ("__kmpc_parallel_60", 5..=6),
    ("__kmpc_reduce", 5..=5),
    ("__kmpc_nvptx_parallel_reduce_nowait_v2", 3..=4),
    ("__kmpc_nvptx_teams_reduce_nowait_v2", 5..=10),
    ("__kmpc_omp_task_alloc", 5..=5),
    ("__kmpc_omp_target_task_alloc", 5..=5),
    ("__kmpc_taskloop_5", 11..=11),
    ("__kmpc_taskloop", 10..=10),
    ("__kmpc_copyprivate", 4..=4),
    ("__kmpc_for_static_loop_", 1..=1),
    ("__kmpc_distribute_static_loop_", 1..=1),
    ("__kmpc_distribute_for_static_loop_", 1..=1),
];

/// The routines that LLVM's optimiser calls when it changes a kernel's mode, writes its state machine, or moves
/// an allocation. It gives up on each of these if the module lacks one.
const CALLED_BY_THE_OPTIMISER: [&str; 10] = [
    "__kmpc_get_hardware_thread_id_in_block",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_warp_size",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_barrier_simple_generic",
    "__kmpc_kernel_parallel",
    "__kmpc_kernel_end_parallel",
    "__kmpc_global_thread_num",
    "__kmpc_alloc_shared",
    "__kmpc_free_shared",
];

/// Whether a piece may come to call this routine of the runtime although none of its code does.
pub(crate) fn may_be_called_later(name: &[u8]) -> bool {
    CALLED_BY_THE_OPTIMISER.iter().any(|routine| routine.as_bytes() == name)
}

/// Whether `callee` only calls the function that it gets as this argument, and within the same kernel.
pub(crate) fn takes_outlined_function(callee: &[u8], position: u32) -> bool {
    let entry = OUTLINED_PARAMETERS.iter().find(|(start, _)| callee.starts_with(start.as_bytes()));
    entry.is_some_and(|(_, positions)| positions.contains(&position))
}

/// Whether `text` is `;FILE;FUNCTION;LINE;COLUMN;;`, where the function may be a kernel with its volatile name.
pub(crate) fn is_source_location(text: &[u8]) -> bool {
    text.starts_with(b";") && text.ends_with(b";;") && !text.starts_with(b";unknown;unknown;")
}

/// The name of the kernel that the variable `name` describes, if it is such a variable.
pub(crate) fn kernel_of(name: &[u8]) -> Option<&[u8]> {
    KERNEL_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()))
}
