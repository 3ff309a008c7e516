target_sources(tailrace_objects PRIVATE
  builtin.c
  nd_move.c)
tailrace_embed_kernels(tailrace_objects nd_move.ptx tr_nd_move_code)
