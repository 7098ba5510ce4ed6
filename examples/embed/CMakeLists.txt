# A project of its own, which uses an installed MIR:
#   cmake -S examples/embed -B build/embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/embed
cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES C CXX)

find_package(mir 0.1 REQUIRED COMPONENTS loader c-api)

add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE mir::loader)

add_executable(embed-parts embed_parts.cpp)
target_link_libraries(embed-parts PRIVATE mir::mir mir::onnx-importer mir::interpreter mir::cpu-backend)

add_executable(embed-c embed.c)
target_link_libraries(embed-c PRIVATE mir::c-api)
