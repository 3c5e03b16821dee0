# For find_package(thimble). It defines thimble::runtime and thimble::builder, the same two with
# _static, and thimble::tensorrt.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/thimble-targets.cmake)
