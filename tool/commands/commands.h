/* The subcommands. Each gets "tailrace NAME" as argv[0], and returns the exit status. */
#ifndef TR_TOOL_COMMANDS_COMMANDS_H
#define TR_TOOL_COMMANDS_COMMANDS_H

typedef struct tr_command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} tr_command;

int tr_doctor_main(int argc, char **argv);
int tr_frames_main(int argc, char **argv);
int tr_info_main(int argc, char **argv);
int tr_load_main(int argc, char **argv);
int tr_run_main(int argc, char **argv);
int tr_sort_main(int argc, char **argv);
int tr_transpose_main(int argc, char **argv);

#endif
