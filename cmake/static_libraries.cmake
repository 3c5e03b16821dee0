# libthimble.a and libthimble-builder.a. Each is linked into one object whose hidden symbols are
# then made local, so that no name but thimble_* can clash with an application's.
if(WIN32 OR NOT CMAKE_OBJCOPY)
  message("Notice: the static libraries are left out, since they need ELF and objcopy.")
  return()
endif()

function(add_static_library target file_name part)
  set(object ${PROJECT_BINARY_DIR}/${file_name}.o)
  set(objects ${common_objects} $<TARGET_OBJECTS:${part}_objects>)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r -o ${object}.whole ${objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}.whole ${object}
    DEPENDS ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${object})
  add_dependencies(${target} base_objects format_objects ${part}_objects)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} LINKER_LANGUAGE C)
endfunction()

add_static_library(runtime_static thimble runtime)
add_static_library(builder_static thimble-builder builder)
target_link_libraries(runtime_static INTERFACE ${system_libraries})
target_link_libraries(builder_static INTERFACE runtime_static)
set(static_libraries runtime_static builder_static)
