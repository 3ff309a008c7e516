# The library: compiled once, and linked both shared and static. It needs libc alone.

add_library(tailrace_objects OBJECT
  base/cgroup.c
  base/copy_loop.c
  base/error.c
  base/host.c
  base/list.c
  base/log.c
  base/meminfo.c
  base/numa.c
  base/options.c
  base/process.c
  base/ranks.c
  base/size.c
  base/sized.c
  base/sysfs.c
  base/team.c
  base/thread.c
  base/version.c
  backend/backend.c
  backend/device.c
  backend/event.c
  backend/kernel.c
  backend/stream.c
  backend/cuda/cuda_backend.c
  backend/cuda/cuda_context.c
  backend/cuda/cuda_copy.c
  backend/cuda/cuda_kernel.c
  backend/cuda/cuda_managed.c
  backend/cuda/cuda_memory.c
  backend/cuda/cuda_stream.c
  backend/cuda/driver.c
  backend/host/host_backend.c
  backend/host/host_stream.c
  formats/catalog.c
  formats/dtype.c
  formats/literal.c
  formats/npy.c
  formats/npy_dtype.c
  formats/npy_tensor.c
  formats/safetensors.c
  formats/safetensors_write.c
  formats/scanner.c
  formats/shard_index.c
  formats/stranger.c
  formats/strict_json.c
  formats/utf8.c
  memory/block.c
  memory/budget.c
  memory/buffer.c
  memory/kind.c
  memory/managed.c
  memory/pages.c
  memory/pool.c
  pipeline/frame_latency.c
  pipeline/frame_memory.c
  pipeline/frame_ring.c
  pipeline/frame_work.c
  pipeline/frames.c
  pipeline/lane.c
  pipeline/pipeline.c
  pipeline/plan.c
  pipeline/port.c
  pipeline/run.c
  tensors/folder.c
  tensors/header.c
  tensors/open.c
  tensors/read.c
  tensors/save.c
  tensors/tensors.c
  transfer/acquire.c
  transfer/async_copy.c
  transfer/batch.c
  transfer/by_driver.c
  transfer/cargo.c
  transfer/copy.c
  transfer/courier.c
  transfer/file.c
  transfer/file_access.c
  transfer/file_batch.c
  transfer/file_cargo.c
  transfer/file_create.c
  transfer/file_map.c
  transfer/file_pour.c
  transfer/fill.c
  transfer/leg.c
  transfer/manifest.c
  transfer/nd.c
  transfer/nd_cross.c
  transfer/nd_layout.c
  transfer/nd_on_device.c
  transfer/nd_on_host.c
  transfer/plan.c
  transfer/relay.c
  transfer/ring.c
  transfer/route.c
  transfer/side_stream.c
  transfer/stage.c
  transfer/strided.c
  transfer/tuner.c)
target_include_directories(tailrace_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
tailrace_embed_file(tailrace_objects transfer/nd_on_device.ptx tr_nd_image)

add_library(tailrace SHARED $<TARGET_OBJECTS:tailrace_objects>)
add_library(tailrace_static STATIC $<TARGET_OBJECTS:tailrace_objects>)
foreach(library tailrace tailrace_static)
  add_library(tailrace::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME tailrace
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/tailrace.map)
set_target_properties(tailrace PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${export_list})
# nodelete: worker threads run the library's code for as long as the process lives.
target_link_options(tailrace PRIVATE
  LINKER:--version-script=${export_list} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)

# For the project's own command and tests, which may use the internal headers.
add_library(tailrace_internal INTERFACE)
target_include_directories(tailrace_internal INTERFACE .)
target_link_libraries(tailrace_internal INTERFACE tailrace_static Threads::Threads)

add_subdirectory(formats)
add_subdirectory(ops)
