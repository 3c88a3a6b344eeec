# Uses the installed client as a detector's package would.
cmake_minimum_required(VERSION 3.16)
project(read_tensor C CXX)

find_package(image_to_tensor_client REQUIRED)
find_package(Threads REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(read_tensor read_tensor.cpp gpu_scenarios.cpp host_scenarios.cpp)
target_link_libraries(read_tensor image_to_tensor_client::image_to_tensor_client Threads::Threads ${CMAKE_DL_LIBS})

# A real component links with undefined symbols, and fails only when its container loads it.
add_library(component SHARED component.cpp)
target_link_options(component PRIVATE LINKER:--no-undefined)
target_link_libraries(component image_to_tensor_client::image_to_tensor_client)
