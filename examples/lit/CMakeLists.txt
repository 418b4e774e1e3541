# A project that runs lit as LLVM's own do. Nothing in it knows of litshim.
cmake_minimum_required(VERSION 3.20)
project(example C)

set(LLVM_CMAKE_DIR "/usr/lib/llvm-19/lib/cmake/llvm" CACHE PATH "The folder of AddLLVM.cmake")
set(LLVM_LIT_ARGS "-sv" CACHE STRING "Arguments for lit")
find_package(Python3 REQUIRED COMPONENTS Interpreter)
list(APPEND CMAKE_MODULE_PATH "${LLVM_CMAKE_DIR}")
include(AddLLVM)

configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
add_lit_testsuite(check-example "Running the example's tests" "${CMAKE_BINARY_DIR}/test")
