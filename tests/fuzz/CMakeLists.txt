# One program holds every target, since linking is slow; GPUWARD_FUZZ_TARGET picks one by its file's name.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    string(APPEND targets "TARGET(${name})\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/fuzz_targets.inc CONTENT "${targets}")

# Compiled with the tests too, so that the linter sees the targets and they cannot rot.
add_library(fuzz_targets OBJECT ${sources} driver/main.cpp)
target_link_libraries(fuzz_targets PRIVATE gpuward_sim)
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD ${GPUWARD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
if(GPUWARD_FUZZ)
    add_executable(fuzz)
    target_link_libraries(fuzz PRIVATE fuzz_targets gpuward_sim -fsanitize=fuzzer)
endif()
