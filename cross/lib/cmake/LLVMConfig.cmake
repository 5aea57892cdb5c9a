# ROCr wants only llvm-objcopy of this package.
if(NOT TARGET llvm-objcopy)
  add_executable(llvm-objcopy IMPORTED)
  set_target_properties(llvm-objcopy PROPERTIES IMPORTED_LOCATION "$ENV{ROCM_LLVM}/bin/llvm-objcopy")
endif()
