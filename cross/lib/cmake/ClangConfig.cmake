# ROCr wants only an assembler of this package. Debian's own file would need all of clang's libraries.
if(NOT TARGET clang)
  add_executable(clang IMPORTED)
  set_target_properties(clang PROPERTIES IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/gpu-assembler")
endif()
