#include "tool/commands/in_out.h"

#include "base/thread.h"
#include "tool/common/progress.h"

error_t tr_in_out_parse(int key, char *value, struct argp_state *state)
{
    tr_in_out *files = state->input;
    switch (key) {
    case TR_KEY_DURABLE:
        files->durable = true;
        return 0;
    case ARGP_KEY_ARG:
        *(state->arg_num == 0 ? &files->in_path : &files->out_path) = value;
        return 0;
    case ARGP_KEY_END:
        if (state->arg_num != 2)
            tr_cli_wrong_usage(state, "expected two files, IN and OUT");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

bool tr_in_out_start_device(tr_in_out *files)
{
    return tr_cli_device(&files->device_number, &files->device);
}

static void report(const tr_in_out_command *command, const tr_in_out *files, tr_cli_flags flags,
                   double seconds)
{
    FILE *stream = files->output.is_stdout ? stderr : stdout;
    if (!flags.json) {
        command->report_line(files, seconds, stream);
        fputc('\n', stream);
        return;
    }
    tr_json json = tr_json_begin(stream);
    tr_json_string(&json, "input", files->in_path);
    tr_json_string(&json, "output", files->out_path);
    command->report_json(files, &json);
    tr_cli_device_json(&json, files->device_number, &files->device);
    tr_json_number(&json, "seconds", seconds);
    tr_json_end(&json);
}

int tr_in_out_main(const tr_in_out_command *command, tr_in_out *files, int argc, char **argv)
{
    const tr_cli_flags flags = tr_cli_parse(&command->argp, argc, argv, files);
    if (!tr_input_open(files->in_path, &files->input))
        return TR_EXIT_FAILED;
    bool done = tr_output_open(files->out_path, files->input.fd, &files->output);
    if (done) {
        files->output.durable = files->durable;
        const uint64_t start = tr_now_ns();
        done = command->run(files);
        tr_progress_end();
        if (done)
            report(command, files, flags, tr_seconds_since(start));
        command->clean_up(files);
        tr_output_close(&files->output);
    }
    if (!files->input_in_use)
        tr_input_close(&files->input);
    return done ? TR_EXIT_DONE : TR_EXIT_FAILED;
}
