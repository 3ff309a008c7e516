target_sources(tailrace_objects PRIVATE
  catalog.c
  dtype.c
  literal.c
  npy.c
  npy_dtype.c
  npy_tensor.c
  other_format.c
  safetensors.c
  safetensors_write.c
  scanner.c
  shard_index.c
  strict_json.c
  utf8.c)
