/* The man page and the shell completions, made from the same tables as --help. */
#include "base/text.h"
#include "builtin.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "target/driver.h"

static void append_replacing(GString *text, const char *words, const char *pattern,
                             const char *replacement) {
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *replaced = g_regex_replace(regex, words, -1, 0, replacement, 0, NULL);
    g_string_append(text, replaced);
}

/* Appends a roff request, and then a line that roff will take as plain text. */
static void append_roff(GString *text, const char *request, const char *words) {
    g_autoptr(GString) escaped = g_string_new(words);
    g_string_replace(escaped, "\\", "\\e", 0);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_append(text, request);
    append_replacing(text, g_strchomp(escaped->str), "^[.']", "\\\\&\\0");
    g_string_append_c(text, '\n');
}

static void write_man(GString *text) {
    g_string_append(text,
                    ".TH ALLOCRIG 1 \"\" \"allocrig " ALLOCRIG_VERSION "\"\n"
                    ".SH NAME\nallocrig \\- replay allocation traces against allocators\n"
                    ".SH SYNOPSIS\n.B allocrig\nCOMMAND [OPTION...] [ARGUMENT...]\n"
                    ".SH DESCRIPTION\nA TRACE is a file, recognised by its content, or a name "
                    "from the catalogue.\nAn ALLOCATOR or a TARGET is NAME[,key:value...].\n"
                    "A SIZE is bytes, or a number with a unit such as 24GiB.\n"
                    ".B allocrig list\nshows the names and their options.\n.SH COMMANDS\n");
    for (const rig_command *const *command = rig_commands; *command; command++) {
        g_string_append_printf(text, ".SS allocrig %s %s\n", (*command)->name,
                               (*command)->operands);
        append_roff(text, "", (*command)->summary);
        g_autofree GOptionEntry *options = rig_command_options(*command);
        for (const GOptionEntry *option = options; option->long_name; option++) {
            char letter[] = {'-', option->short_name, ',', ' ', '\0'};
            g_autofree char *usage =
                g_strconcat(option->short_name ? letter : "", "--", option->long_name, " ",
                            option->arg_description, NULL);
            append_roff(text, ".TP\n.B ", usage);
            append_roff(text, "", option->description);
        }
        if ((*command)->details) {
            append_roff(text, ".PP\n.nf\n", (*command)->details);
            g_string_append(text, ".fi\n");
        }
    }
    g_string_append(text,
                    ".SH EXIT STATUS\n0 when done, even if a replay ran out of memory; 1 when a "
                    "check failed;\n2 for bad usage or input; 3 when the machine lacks "
                    "something, such as a GPU or disk space.\n");
}

/* Returns the names that an option takes, with spaces between, or NULL if it has no such list. */
static char *names_for(const GOptionEntry *option) {
    g_autoptr(GString) names = g_string_new(NULL);
    if (g_strcmp0(option->arg_description, "ALLOCATOR") == 0) {
        for (const rig_allocator_table *const *each = rig_builtin_allocators; *each; each++)
            g_string_append_printf(names, "%s ", (*each)->name);
        g_string_append(names, "all");
    } else if (g_strcmp0(option->arg_description, "TARGET") == 0) {
        for (const rig_driver *const *each = rig_drivers; *each; each++)
            g_string_append_printf(names, "%s%s", names->len ? " " : "", (*each)->name);
    }
    return names->len ? g_strdup(names->str) : NULL;
}

static void write_bash(GString *text) {
    g_string_append(text, "# shellcheck shell=bash\n_allocrig() {\n    local words=\n"
                          "    case \"$COMP_CWORD ${COMP_WORDS[1]} $3 $2\" in\n    '1 '*) words='");
    for (const rig_command *const *command = rig_commands; *command; command++)
        g_string_append_printf(text, " %s", (*command)->name);
    g_string_append(text, "' ;;\n");
    for (const rig_command *const *command = rig_commands; *command; command++) {
        const char *name = (*command)->name;
        g_autoptr(GString) flags = g_string_new("--help");
        g_autofree GOptionEntry *options = rig_command_options(*command);
        for (const GOptionEntry *option = options; option->long_name; option++) {
            g_string_append_printf(flags, " --%s", option->long_name);
            g_autofree char *names = names_for(option);
            if (names)
                g_string_append_printf(text, "    *' %s --%s '* | *' %s -%c '*) words='%s' ;;\n",
                                       name, option->long_name, name,
                                       option->short_name ? option->short_name : '-', names);
        }
        g_string_append_printf(text, "    *\" %s $3 -\"*) words='%s' ;;\n", name, flags->str);
    }
    g_string_append(text,
                    "    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
                    "complete -o default -F _allocrig allocrig\n");
}

static void append_zsh_option(GString *text, const char *flag, const GOptionEntry *option) {
    g_autoptr(GString) spec = g_string_new(option->arg == G_OPTION_ARG_FILENAME_ARRAY ? "*" : "");
    g_string_append_printf(spec, "%s[", flag);
    append_replacing(spec, option->description, "[][:\\\\]", "\\\\\\0");
    g_string_append_c(spec, ']');
    g_autofree char *names = names_for(option);
    if (names)
        g_string_append_printf(spec, ":value:(%s)", names);
    else if (option->arg != G_OPTION_ARG_NONE)
        g_string_append(spec, ":value:_files");
    g_autofree char *quoted = g_shell_quote(spec->str);
    g_string_append_printf(text, " \\\n    %s", quoted);
}

static void write_zsh(GString *text) {
    g_string_append(text, "#compdef allocrig\nlocal -a commands=(\n");
    for (const rig_command *const *command = rig_commands; *command; command++) {
        g_autofree char *entry = g_strconcat((*command)->name, ":", (*command)->summary, NULL);
        g_autofree char *quoted = g_shell_quote(entry);
        g_string_append_printf(text, "    %s\n", quoted);
    }
    g_string_append(text,
                    ")\nif ((CURRENT == 2)); then\n    _describe command commands\n    return\n"
                    "fi\nshift words\n((CURRENT--))\ncase $words[1] in\n");
    for (const rig_command *const *command = rig_commands; *command; command++) {
        g_string_append_printf(text, "%s) _arguments '*:file:_files'", (*command)->name);
        g_autofree GOptionEntry *options = rig_command_options(*command);
        for (const GOptionEntry *option = options; option->long_name; option++) {
            g_autofree char *flag = g_strconcat("--", option->long_name, NULL);
            append_zsh_option(text, flag, option);
            if (option->short_name)
                append_zsh_option(text, (char[]){'-', option->short_name, '\0'}, option);
        }
        g_string_append(text, " ;;\n");
    }
    g_string_append(text, "esac\n");
}

static int run(const char *const *operands, GError **error) {
    static const struct {
        const char *name;
        void (*write)(GString *text);
    } forms[] = {{"man", write_man}, {"bash", write_bash}, {"zsh", write_zsh}};
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_ptr_array_add(names, (char *)forms[i].name);
        if (strcmp(operands[0], forms[i].name) != 0)
            continue;
        g_autoptr(GString) text = g_string_new(NULL);
        forms[i].write(text);
        return rig_print(text->str, error) ? RIG_EXIT_DONE : RIG_EXIT_ERROR;
    }
    rig_unknown_name("form", operands[0], names, error);
    return RIG_EXIT_ERROR;
}

const rig_command rig_manual_command = {
    .name = "manual",
    .operands = "man|bash|zsh",
    .summary = "Print the man page, or the completions for a shell",
    .details = "  allocrig manual man | man -l -\n  source <(allocrig manual bash)\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
