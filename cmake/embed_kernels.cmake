# Writes OUTPUT, a C file that holds every file of DIRECTORY as a string.
file(GLOB names RELATIVE "${DIRECTORY}" "${DIRECTORY}/*.cu" "${DIRECTORY}/*.cuh")
list(SORT names)
list(LENGTH names count)

set(arrays "")
set(rows "")
foreach(name IN LISTS names)
  string(MAKE_C_IDENTIFIER "${name}" array)
  file(READ "${DIRECTORY}/${name}" digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND arrays "static const char ${array}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", ${array}},\n")
endforeach()

file(WRITE "${OUTPUT}"
  "#include \"builder/targets/cuda/compiler/compiler.h\"\n${arrays}"
  "const KernelFile KERNEL_FILES[] = {\n${rows}};\n"
  "const int KERNEL_FILE_COUNT = ${count};\n")
