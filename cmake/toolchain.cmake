# Compiler and linker settings shared by every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -fstack-protector-strong)
# g++ 12 reports these inside libstdc++'s own string and optional code when optimising.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# And clang reports a deprecation inside libstdc++ 12's stable_sort.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,-z,relro,-z,now)
if(GPUWARD_WERROR)
    add_compile_options(-Werror)
endif()
if(GPUWARD_SANITIZE)
    add_compile_options(-fsanitize=${GPUWARD_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=${GPUWARD_SANITIZE})
    # With g++'s shared runtimes UBSan ignores log_path, and a report from a process without stderr would be lost.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
        string(APPEND CMAKE_EXE_LINKER_FLAGS " -static-libasan -static-libubsan")
    endif()
endif()

# Loading libstdc++ alone would take longer than reading eight GPUs.
function(gpuward_link_for_fast_start target)
    if(NOT GPUWARD_SANITIZE)
        target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
        # SQLite's SQL functions for mathematics would load libm, and no statement of ours has one.
        foreach(name acos acosh asin asinh atan atan2 atanh cos cosh exp fmod log pow sin sinh sqrt tan tanh trunc)
            target_link_options(${target} PRIVATE $<$<CONFIG:Release>:-Wl,--defsym=${name}=gpuward_without_libm>)
        endforeach()
    endif()
endfunction()
