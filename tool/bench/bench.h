/* tailrace bench, as a subcommand. */
#ifndef TR_TOOL_BENCH_BENCH_H
#define TR_TOOL_BENCH_BENCH_H

int tr_bench_main(int argc, char **argv);

#endif
