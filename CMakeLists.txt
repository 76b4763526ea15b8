cmake_minimum_required(VERSION 3.25)
project(rcf_torch LANGUAGES NONE)

set(RCF_CUDA AUTO CACHE STRING "AUTO builds the CUDA kernels if nvcc is found; ON insists; OFF skips")

install(DIRECTORY configs DESTINATION rcf_torch)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR CMAKE_HOST_WIN32)
  message(WARNING "No GCC or Clang: rcf_torch is installed with its PyTorch fallback only.")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# The modules live in a top-level package of their own, so that a checkout's rcf_torch/ folder,
# which shadows the installed one, still finds them.
function(add_native_module name)
  nanobind_add_module(${name} NOMINSIZE NB_DOMAIN rcf_${name} ${ARGN})
  target_compile_definitions(${name} PRIVATE RCF_MODULE=${name})
  install(TARGETS ${name} LIBRARY DESTINATION _rcf_native)
endfunction()

set(RCF_BINDINGS module dense sparse points transport)
list(TRANSFORM RCF_BINDINGS REPLACE ".+" "csrc/bindings/\\0.cpp")

# One module per instruction set keeps wheels portable: Python imports the best that the CPU runs.
function(add_cpu_module name)
  add_native_module(${name} ${RCF_BINDINGS})
  target_compile_options(${name} PRIVATE
    -O2 -Wall -Wextra -Wno-psabi -fno-math-errno -ffp-contract=fast ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()

add_cpu_module(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_module(avx2 -mavx2 -mfma)
  add_cpu_module(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma)
endif()

if(RCF_CUDA STREQUAL AUTO)
  check_language(CUDA)
  set(RCF_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(RCF_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Later GPUs compile the sm_90 PTX when they first load it.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  add_native_module(cuda csrc/cuda/module.cu)
  set_target_properties(cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
  target_compile_options(cuda PRIVATE --ftz=true --prec-div=false --threads=0 -lineinfo)
endif()
