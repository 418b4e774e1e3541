# A project that knows nothing of gpushard. Its tests are scripts, so it needs no compiler.
cmake_minimum_required(VERSION 3.20)
project(example NONE)
enable_testing()

foreach(kernel attention convolution gemm softmax)
  add_test(NAME ${kernel} COMMAND ${CMAKE_SOURCE_DIR}/expect_gpus.sh 1)
endforeach()

add_test(NAME all_reduce COMMAND ${CMAKE_SOURCE_DIR}/expect_gpus.sh 2)
set_tests_properties(all_reduce PROPERTIES RESOURCE_GROUPS "2,gpus:100")
