// The few words in which HIP, CUDA, OpenCL and the host's C differ. No header of any toolkit is needed.
#ifndef GPUWARD_DIALECT_H
#define GPUWARD_DIALECT_H

typedef unsigned long Bits; // NOLINT(modernize-use-using): this is also C

enum {
    group_size = 256,
    unit_limit = 4096,
    unnamed_unit = unit_limit - 1, // for a chip on which we do not know how to ask
};

// Every kernel has the same parameters. `form` is a pattern for those of memory, and a number of rounds for the others.
#define KERNEL_PARAMETERS GLOBAL Bits *data, GLOBAL struct Tally *tally, Bits first, Bits seed, Bits form

#if defined(__OPENCL_VERSION__)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define GLOBAL __global
#define FUNCTION static inline
#define KERNEL(name) __kernel void name(KERNEL_PARAMETERS)
#define GROUP ((unsigned)get_group_id(0))
#define LANE ((unsigned)get_local_id(0))
#define ADD_ATOMICALLY(counter, amount) atom_add(counter, amount)
#elif defined(__AMDGCN__) || defined(__NVPTX__)
#define GLOBAL
#define FUNCTION static inline __attribute__((device, always_inline))
#define KERNEL(name) extern "C" __attribute__((global, GROUP_SIZE_ATTRIBUTE)) void name(KERNEL_PARAMETERS)
#define ADD_ATOMICALLY(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED)
#ifdef __AMDGCN__
#define GROUP_SIZE_ATTRIBUTE amdgpu_flat_work_group_size(group_size, group_size)
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LANE __builtin_amdgcn_workitem_id_x()
#else
#define GROUP_SIZE_ATTRIBUTE launch_bounds(group_size)
#define GROUP ((unsigned)__nvvm_read_ptx_sreg_ctaid_x())
#define LANE ((unsigned)__nvvm_read_ptx_sreg_tid_x())
#endif
#else
#define GLOBAL
#define FUNCTION static inline
// No kernel has a barrier or shared memory, so a host can run the lanes one after another.
#define KERNEL(name) static inline void name(KERNEL_PARAMETERS, unsigned GROUP, unsigned LANE)
#define ADD_ATOMICALLY(counter, amount) ((*(counter) += (amount)) - (amount))
#endif

// An array stays in registers only where every loop over it is unrolled.
#if defined(__AMDGCN__) || defined(__NVPTX__)
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define HAS_SEVERAL_DIES
#endif
#if defined(HAS_SEVERAL_DIES) || defined(__gfx908__) || defined(__gfx90a__)
#define IS_CDNA
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define IS_RDNA4
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || defined(__gfx1103__) || \
    defined(__gfx1150__) || defined(__gfx1151__) || defined(__gfx1152__) || defined(__gfx1153__)
#define IS_RDNA3
#endif

#define HARDWARE_FIELD(number, offset, size) __builtin_amdgcn_s_getreg(((size) - 1) << 11 | (offset) << 6 | (number))

// A number that differs for each compute unit. The numbers have gaps.
FUNCTION unsigned own_unit(unsigned group) {
    (void)group;
#if defined(__NVPTX__)
    return (unsigned)__nvvm_read_ptx_sreg_smid() % unnamed_unit;
#elif defined(HAS_SEVERAL_DIES)
    return HARDWARE_FIELD(20, 0, 3) << 8 | HARDWARE_FIELD(4, 8, 8); // XCC_ID; HW_ID's engine, array and unit
#elif defined(IS_CDNA) || defined(__gfx900__) || defined(__gfx906__)
    return HARDWARE_FIELD(4, 8, 8);
#elif defined(IS_RDNA3) || defined(IS_RDNA4) || defined(__GFX10__)
    return HARDWARE_FIELD(23, 10, 11); // HW_ID1's engine, array and work-group processor
#elif defined(HOST_UNITS)
    return group % HOST_UNITS;
#else
    return unnamed_unit;
#endif
}

#endif
