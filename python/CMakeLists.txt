# The Python package, as an install component of its own. pyproject.toml makes the wheel from it.
set(in_package COMPONENT python EXCLUDE_FROM_ALL)

install(DIRECTORY thimble DESTINATION . ${in_package} PATTERN __pycache__ EXCLUDE)

# A wheel holds no symbolic links, so each library goes by the name that the loader asks for.
foreach(library thimble thimble-builder)
  set(name lib${library}.so.${PROJECT_VERSION_MAJOR})
  if(WIN32)
    set(name lib${library}.dll)
  endif()
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION thimble/lib RENAME ${name} ${in_package})
endforeach()

set(programs thimble_program)
if(TARGET thimble-trtexec)
  list(APPEND programs thimble-trtexec)
endif()
foreach(program IN LISTS programs)
  install(PROGRAMS $<TARGET_FILE:${program}> DESTINATION thimble/bin ${in_package})
endforeach()

install(PROGRAMS $<TARGET_FILE:thimble-nvrtc> DESTINATION thimble/libexec ${in_package})

# All that a wheel needs built.
add_custom_target(python_package)
add_dependencies(python_package thimble thimble-builder thimble-nvrtc ${programs})

if(TARGET thimble-onnxruntime)
  install(PROGRAMS $<TARGET_FILE:thimble-onnxruntime> DESTINATION thimble/lib ${in_package})
  add_dependencies(python_package thimble-onnxruntime)
endif()

if(TARGET onnxruntime)
  set(in_its_folder DESTINATION thimble/lib/thimble-onnxruntime ${in_package})
  install(PROGRAMS $<TARGET_FILE:onnxruntime> ${in_its_folder})
  get_target_property(aliases onnxruntime ALIASES)
  foreach(alias IN LISTS aliases)
    install(PROGRAMS $<TARGET_FILE:onnxruntime-alias> RENAME ${alias} ${in_its_folder})
  endforeach()
  add_dependencies(python_package onnxruntime onnxruntime-alias)
endif()
