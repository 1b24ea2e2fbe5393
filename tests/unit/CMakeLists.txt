# One test program per folder, named after the layer it tests. Each may use the simulator.
find_package(GTest REQUIRED)
find_library(GPUWARD_RAPIDCHECK rapidcheck REQUIRED)

add_custom_target(unit_tests)
foreach(layer IN LISTS GPUWARD_LAYERS)
    file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
    if(NOT sources)
        continue()
    endif()
    add_executable(${layer}_tests ${sources})
    target_include_directories(${layer}_tests PRIVATE .)
    target_link_libraries(${layer}_tests PRIVATE gpuward_sim GTest::gmock GTest::gtest_main ${GPUWARD_RAPIDCHECK})
    set_target_properties(${layer}_tests PROPERTIES UNITY_BUILD ${GPUWARD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    add_dependencies(unit_tests ${layer}_tests)
    add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
    set_tests_properties(${layer} PROPERTIES TIMEOUT 600
        ENVIRONMENT "GPUWARD_SHARED=${PROJECT_SOURCE_DIR}/../shared;RC_PARAMS=seed=1")
endforeach()
