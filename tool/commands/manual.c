#include "tool/commands/manual.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include <tailrace/version.h>

#include "base/util.h"

#define MAX_PARSERS 16

/* The paragraphs of a help's closing text that have a section of their own, by their first word. */
typedef enum section {
    DESCRIPTION,
    EXIT_STATUS,
    EXAMPLES,
} section;

static const struct {
    const char *opening, *heading;
} sections[] = {
    [EXIT_STATUS] = {"Exit status", "EXIT STATUS"},
    [EXAMPLES] = {"Example", "EXAMPLES"},
};

/* A command's own parser comes first, and has its texts. */
typedef struct parsers {
    const struct argp *all[MAX_PARSERS];
    size_t count;
} parsers;

/* NOLINTNEXTLINE(misc-no-recursion): the tables are constant, and three deep */
static void gather(const struct argp *argp, parsers *found)
{
    for (const struct argp_child *child = argp->children; child && child->argp; child++)
        gather(child->argp, found);
    if (found->count < MAX_PARSERS)
        found->all[found->count++] = argp;
}

static void for_each_flag(const parsers *found, void (*write)(const struct argp_option *, FILE *),
                          FILE *stream)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct argp_option *flag = found->all[i]->options;
        for (; flag && (flag->name || flag->key || flag->doc); flag++) {
            if (flag->name && flag->doc && !(flag->flags & OPTION_HIDDEN))
                write(flag, stream);
        }
    }
}

/* NULL for `tailrace` itself. */
static const tr_command *command_of(const struct argp_state *state, const tr_command *commands,
                                    size_t count)
{
    const char *space = strchr(state->name, ' ');
    for (size_t i = 0; space && i < count; i++) {
        if (strcmp(space + 1, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}

static void write_word(const struct argp_option *flag, FILE *stream)
{
    const bool needs_value = flag->arg && !(flag->flags & OPTION_ARG_OPTIONAL);
    fprintf(stream, "--%s%s\t%s\n", flag->name, needs_value ? "=" : "", flag->doc);
}

void tr_manual_write_words(const struct argp_state *state, const tr_command *commands, size_t count,
                           FILE *stream)
{
    for (size_t i = 0; i < count && !command_of(state, commands, count); i++)
        fprintf(stream, "%s\t%s\n", commands[i].name, commands[i].summary);
    parsers found = {0};
    gather(state->root_argp, &found);
    for_each_flag(&found, write_word, stream);
}

/* Up to the end of the line, so that it reads, and can be pasted, as it was written. */
static void write_text(const char *text, FILE *stream)
{
    if (*text == '.')
        fputs("\\&", stream);
    for (; *text && *text != '\n' && *text != '\v'; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                                             : NULL;
        if (escape)
            fputs(escape, stream);
        else
            fputc(*text, stream);
    }
}

static void write_line(const char *start, const char *text, FILE *stream)
{
    fputs(start, stream);
    write_text(text, stream);
    fputc('\n', stream);
}

static const char *next_line(const char *text)
{
    const char *end = strpbrk(text, "\n\v");
    return end ? end + 1 : NULL;
}

static void write_flag(const struct argp_option *flag, FILE *stream)
{
    fputs(".TP\n", stream);
    if (isascii(flag->key) && isgraph(flag->key))
        fprintf(stream, "\\fB\\-%c\\fR, ", flag->key);
    fputs("\\fB\\-\\-", stream);
    write_text(flag->name, stream);
    if (flag->arg)
        fprintf(stream, flag->flags & OPTION_ARG_OPTIONAL ? "\\fR[=\\fI%s\\fR]" : "\\fR=\\fI%s",
                flag->arg);
    write_line("\\fR\n", flag->doc, stream);
}

static section section_opened_by(const char *line, section current)
{
    for (section one = EXIT_STATUS; one <= EXAMPLES; one++) {
        if (strncmp(line, sections[one].opening, strlen(sections[one].opening)) == 0)
            return one;
    }
    return *line == '\n' ? DESCRIPTION : current;
}

/* The lines of the help that belong to one section. Indented ones are kept as they are. */
static void write_section(const char *help, section wanted, FILE *stream)
{
    section current = DESCRIPTION;
    bool is_verbatim = false, starts_paragraph = false;
    for (const char *line = help; line; line = next_line(line)) {
        const section previous = current;
        current = section_opened_by(line, current);
        starts_paragraph |= *line == '\n' || (line > help && line[-1] == '\v');
        if (current != wanted)
            continue;
        if (current != previous && current != DESCRIPTION) {
            fprintf(stream, ".SH %s\n", sections[current].heading);
            line += strcspn(line, ":\n");
            line += strspn(line, ": ");
            starts_paragraph = false;
        }
        if (!*line || *line == '\n')
            continue;
        if (is_verbatim != (*line == ' '))
            fputs(is_verbatim ? ".EE\n" : ".EX\n", stream);
        is_verbatim = *line == ' ';
        write_line(starts_paragraph ? ".PP\n" : "", line, stream);
        starts_paragraph = false;
    }
    if (is_verbatim)
        fputs(".EE\n", stream);
}

static void write_synopsis(const char *name, const char *forms, FILE *stream)
{
    fputs(".SH SYNOPSIS\n", stream);
    for (const char *form = forms ? forms : ""; form; form = next_line(form)) {
        fprintf(stream, "%s.B %s\n", form == forms || !forms ? "" : ".br\n", name);
        write_line("[\\fIOPTION\\fR...] ", form, stream);
    }
}

static void write_commands(const tr_command *commands, size_t count, FILE *stream)
{
    fputs(".SH COMMANDS\n", stream);
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, ".TP\n.BR tailrace\\-%s (1)\n", commands[i].name);
        write_line("", commands[i].summary, stream);
    }
}

void tr_manual_write_page(const struct argp_state *state, const tr_command *commands, size_t count,
                          FILE *stream)
{
    parsers found = {0};
    gather(state->root_argp, &found);
    const struct argp *own = found.all[0];
    const tr_command *command = command_of(state, commands, count);
    char title[64];
    snprintf(title, sizeof title, command ? "tailrace\\-%s" : "tailrace%s",
             command ? command->name : "");

    fprintf(stream, ".TH %s 1 \"\" \"Tailrace %s\"\n.nh\n.ad l\n.SH NAME\n%s", title,
            tailrace_version(), title);
    write_line(" \\- ", command ? command->summary : own->doc, stream);
    write_synopsis(state->name, own->args_doc, stream);
    fputs(".SH DESCRIPTION\n", stream);
    write_section(own->doc, DESCRIPTION, stream);
    if (!command)
        write_commands(commands, count, stream);
    fputs(".SH OPTIONS\n", stream);
    for_each_flag(&found, write_flag, stream);
    write_section(own->doc, EXIT_STATUS, stream);
    write_section(own->doc, EXAMPLES, stream);
    fprintf(stream, ".SH SEE ALSO\n%s",
            command ? ".BR tailrace (1)\n"
                    : "The manual in \\fIshare/doc/tailrace/docs\\fR, where \\fIoptions.md\\fR "
                      "lists the environment variables.\n");
}
