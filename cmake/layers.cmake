# One static library per folder of src/. A folder includes only those before it; scripts/check_layers.py holds us to it.
set(GPUWARD_LAYERS base args os kernel visibility model config store sources checks health timeline history render
                   actions slurm fleet collectives export tui compat sim cli)

# Files with these lines' headers or macros must not share a unit with others.
set(GPUWARD_COMPILED_ALONE "FMT_HEADER_ONLY|<nlohmann/|<toml\\+\\+/|<boost/|curses\\.h>")

function(gpuward_add_layer layer below)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    if(NOT sources)
        add_library(gpuward_${layer} INTERFACE)
        target_link_libraries(gpuward_${layer} INTERFACE ${below})
        return()
    endif()
    add_library(gpuward_${layer} STATIC EXCLUDE_FROM_ALL ${sources})
    target_include_directories(gpuward_${layer} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated)
    target_link_libraries(gpuward_${layer} PUBLIC ${below})
    set_target_properties(gpuward_${layer} PROPERTIES UNITY_BUILD ${GPUWARD_UNITY} UNITY_BUILD_MODE GROUP
                                                      OPTIMIZE_DEPENDENCIES ON)
    foreach(source IN LISTS sources)
        file(STRINGS ${source} heavy REGEX ${GPUWARD_COMPILED_ALONE})
        if(NOT heavy)
            cmake_path(GET source PARENT_PATH folder)
            cmake_path(GET folder FILENAME group)
            set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
        endif()
    endforeach()
endfunction()

# Makes a file available to `#include "<name>.inc"` as one string literal.
function(gpuward_embed file)
    cmake_path(GET file FILENAME name)
    file(READ ${file} content)
    set(literal ${PROJECT_BINARY_DIR}/generated/${name}.inc)
    file(WRITE ${literal}.new "R\"embedded(${content})embedded\"\n")
    file(COPY_FILE ${literal}.new ${literal} ONLY_IF_DIFFERENT)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endfunction()

file(GLOB_RECURSE embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.html ${PROJECT_SOURCE_DIR}/src/*.css
                                             ${PROJECT_SOURCE_DIR}/src/*.js ${PROJECT_SOURCE_DIR}/src/*.ptx
                                             ${PROJECT_SOURCE_DIR}/src/actions/selftest/kernels/*.h)
foreach(file IN LISTS embedded)
    gpuward_embed(${file})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/version.hpp
     CONTENT "#pragma once\nnamespace gpuward {\nconstexpr const char* version = \"${PROJECT_VERSION}\";\n}\n")

set(below gpuward_dependencies)
foreach(layer IN LISTS GPUWARD_LAYERS)
    gpuward_add_layer(${layer} ${below})
    set(below gpuward_${layer})
endforeach()
target_link_libraries(gpuward_base INTERFACE ${GPUWARD_UTF8PROC} ${GPUWARD_ZLIB})
target_link_libraries(gpuward_store INTERFACE ${GPUWARD_SQLITE})
target_link_libraries(gpuward_tui INTERFACE ${GPUWARD_NCURSES} ${GPUWARD_TINFO})
if(GPUWARD_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Asio uses fences, which TSan does not follow and g++ warns of.
    set_source_files_properties(src/export/http/server.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()
