# Puts files into the binary, as the table that base/carried_files.hpp reads.
set(table "")
set(contents "")
set(files "")
set(count 0)

macro(carry name file)
  string(APPEND table ".quad .Lname${count}, .Lstart${count}, .Lend${count}\n")
  string(APPEND contents ".Lname${count}: .asciz \"${name}\"\n"
                         ".Lstart${count}: .incbin \"${file}\"\n.Lend${count}:\n")
  list(APPEND files "${file}")
  math(EXPR count "${count} + 1")
endmacro()

macro(carry_folder as folder)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${folder} ${folder}/*)
  list(FILTER names EXCLUDE REGEX "__pycache__")
  foreach(name ${names})
    carry(${as}/${name} ${PROJECT_SOURCE_DIR}/${folder}/${name})
  endforeach()
endmacro()

set(worker_build ${PROJECT_BINARY_DIR})
if(TRUN_WORKER_BUILD)
  set(worker_build ${TRUN_WORKER_BUILD})
endif()
carry(runtime/lib/libtrun.so.1 ${worker_build}/lib/libtrun.so.1)
carry(runtime/trun-bench-nccl ${worker_build}/worker/trun-bench-nccl)
carry_folder(runtime/lib worker/python)
carry_folder(runtime/trun-hook worker/hook)
carry_folder(include worker/include)
carry_folder(templates templates)
if(TRUN_SANITIZE)
  carry(runtime/lib/sitecustomize.py ${PROJECT_SOURCE_DIR}/tests/sanitizers/sitecustomize.py)
endif()

set(source ${PROJECT_BINARY_DIR}/carried.s)
file(CONFIGURE OUTPUT ${source} CONTENT ".section .rodata.carried, \"a\"
${contents}
.section .data.rel.ro, \"aw\"
.balign 8
.globl trun_carried_count, trun_carried_files
trun_carried_count: .quad ${count}
trun_carried_files:
${table}
.section .note.GNU-stack, \"\", %progbits
")
add_custom_command(OUTPUT carried.o DEPENDS ${source} ${files}
                   COMMAND ${CMAKE_CXX_COMPILER} -c ${source} -o carried.o)
target_sources(trun PRIVATE ${PROJECT_BINARY_DIR}/carried.o)
