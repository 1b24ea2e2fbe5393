# The tests, benchmarks and examples compile their C files themselves. This target is never built: it only puts those
# files in compile_commands.json, for clangd.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS bench/*.c examples/*.c tests/rigs/*.c)
add_library(standalone_c OBJECT EXCLUDE_FROM_ALL ${sources})

# The vendors' headers are in the cache once the tests and benchmarks have run.
set(cache $ENV{HOME}/.cache)
if(DEFINED ENV{XDG_CACHE_HOME})
    set(cache $ENV{XDG_CACHE_HOME})
endif()
file(GLOB headers /usr/include/fuse3 /usr/lib/*/openmpi/include ${cache}/gpuward-tests/*/targets/*/include
                  ${cache}/gpuward-tests/rocm-smi/include)
target_include_directories(standalone_c PRIVATE include)
target_include_directories(standalone_c SYSTEM PRIVATE ${headers})
