cmake_minimum_required(VERSION 3.25)
project(digits LANGUAGES CXX)

find_package(ptec 0.1 REQUIRED)
add_executable(digits main.cpp)
target_link_libraries(digits PRIVATE ptec::ptec)
