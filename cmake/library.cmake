# libgpuward. It carries its own C++ runtime and exports only gpuward_*, so it cannot clash with its host's.
set(exports ${PROJECT_SOURCE_DIR}/src/capi/exports.map)
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/capi/*.cpp)
add_library(libgpuward SHARED ${sources})
add_library(gpuward::gpuward ALIAS libgpuward)
target_include_directories(libgpuward PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(libgpuward PRIVATE gpuward_actions)
# It is never unloaded, because a thread left in a hung driver may still return into it.
target_link_options(libgpuward PRIVATE -Wl,--version-script=${exports} -Wl,-z,nodelete)
gpuward_link_for_fast_start(libgpuward)
set_target_properties(libgpuward PROPERTIES OUTPUT_NAME gpuward EXPORT_NAME gpuward SOVERSION 1
                                            UNITY_BUILD ${GPUWARD_UNITY} LINK_DEPENDS ${exports})
