# carry_files(TARGET NAME FILE [NAME FILE...]) puts files into a program, as the table that
# transport/carried_files.hpp reads.
function(carry_files target)
  set(table "")
  set(contents "")
  set(files "")
  set(count 0)
  while(ARGN)
    list(POP_FRONT ARGN name file)
    string(APPEND table ".quad .Lname${count}, .Lstart${count}, .Lend${count}\n")
    string(APPEND contents ".Lname${count}: .asciz \"${name}\"\n"
                           ".Lstart${count}: .incbin \"${file}\"\n.Lend${count}:\n")
    list(APPEND files ${file})
    math(EXPR count "${count} + 1")
  endwhile()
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
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/carried.o)
endfunction()
