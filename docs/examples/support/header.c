#include "header.h"

#include <stdio.h>
#include <string.h>

#include "decimal.h"

#define MAX_NAME_BYTES 64

/* The best match takes a role, so `time` wins over `date` or `reply_time` beside it. */
enum match {
    MATCH_NONE,
    MATCH_WEAK,
    MATCH_STRONG
};

/* Each list has a space on both sides of every name. */
static const struct {
    const char *strong, *weak, *repeated;
} names[ROLES] = {
    [ROLE_SRC] = {" src source from sender ", " origin start tail u i 1 ",
                  "two columns of the header could be src; rename one"},
    [ROLE_DST] = {" dst dest destination target tgt to receiver recipient ", " end head v j 2 ",
                  "two columns of the header could be dst; rename one"},
    [ROLE_TIME] = {" time timestamp ts unixtime unixts unixtimestamp epoch ",
                   " t date datetime when seconds second secs sec day year step created createdat "
                   "sent sentat ",
                   "two columns of the header could be the time; rename one"},
};
static const char other_names[] = " weight weights w rating score count value amount cost sign "
                                  "label type distance length duration index row ";
/* Words that a name may add, as in FromNodeId. */
static const char *const fillers[] = {"node", "vertex", "user", "id"};

static bool is_listed(const char *list, const char *name, size_t size)
{
    char padded[MAX_NAME_BYTES + 2];
    snprintf(padded, sizeof padded, " %.*s ", (int)size, name);
    return strstr(list, padded) != NULL;
}

/* A column's name in lower case, up to any unit in brackets. */
struct name {
    char words[MAX_NAME_BYTES]; /* Between spaces: `eventTime` and `event_time` are `event time`. */
    char joined[MAX_NAME_BYTES]; /* With no spaces and no fillers. */
};

static bool is_between(char c, char first, char last)
{
    return c >= first && c <= last;
}

static struct name normalise(const char *field)
{
    struct name name = {0};
    char *word = name.words, *joined = name.joined;
    for (const char *c = field; *c && !strchr("([", *c); c++) {
        if (word + 2 >= name.words + MAX_NAME_BYTES)
            return (struct name){0};
        bool upper = is_between(*c, 'A', 'Z');
        if (upper && c > field && is_between(c[-1], 'a', 'z'))
            *word++ = ' ';
        if (upper || is_between(*c, 'a', 'z') || is_between(*c, '0', '9') || (*c & 0x80))
            *word++ = *joined++ = (char)(upper ? *c - 'A' + 'a' : *c);
        else
            *word++ = ' ';
    }
    for (size_t i = 0; i < sizeof fillers / sizeof *fillers; i++) {
        char *at = strstr(name.joined, fillers[i]);
        if (at)
            memmove(at, at + strlen(fillers[i]), strlen(at) - strlen(fillers[i]) + 1);
    }
    return name;
}

static enum match match_role(const struct name *name, enum role role)
{
    if (is_listed(names[role].strong, name->joined, strlen(name->joined)))
        return MATCH_STRONG;
    if (is_listed(names[role].weak, name->joined, strlen(name->joined)))
        return MATCH_WEAK;
    for (const char *word = name->words; role == ROLE_TIME && *word;) {
        size_t size = strcspn(word, " ");
        if (is_listed(names[role].strong, word, size))
            return MATCH_WEAK;
        word += size + (word[size] == ' ');
    }
    return MATCH_NONE;
}

/* What a line's names say, before the ids that they leave unnamed are chosen. */
struct naming {
    enum match matches[ROLES];
    bool repeated[ROLES];
    size_t unknown[2], unknown_count; /* The first columns that could be an unnamed src or dst. */
    bool names_other;
};

static void take_name(struct header *header, struct naming *naming, const char *field,
                      size_t column)
{
    struct name name = normalise(field);
    bool known = is_listed(other_names, name.joined, strlen(name.joined));
    naming->names_other |= known;
    for (enum role role = 0; role < ROLES; role++) {
        enum match match = match_role(&name, role);
        known |= match != MATCH_NONE;
        if (match == MATCH_NONE || match < naming->matches[role])
            continue;
        naming->repeated[role] = match == naming->matches[role];
        naming->matches[role] = match;
        header->columns[role] = column;
    }
    header->known_names += known;
    if (!known && *field && naming->unknown_count++ < 2)
        naming->unknown[naming->unknown_count - 1] = column;
}

/* Gives src and dst, where they have no known name, the first columns whose names are unknown. */
static const char *choose_columns(struct header *header, const struct naming *naming)
{
    size_t *columns = header->columns, taken = 0;
    for (enum role role = ROLE_SRC; role <= ROLE_DST; role++) {
        if (columns[role] == 0)
            columns[role] = naming->unknown[taken++];
    }
    header->ids_guessed = taken > 0 && naming->unknown_count > taken;
    if (columns[ROLE_TIME] == 0)
        return "the header has no time column; call one time, timestamp or ts";
    for (enum role role = 0; role < ROLES; role++) {
        if (naming->repeated[role])
            return names[role].repeated;
    }
    /* `time a b` cannot be told from the title `Time series data`. */
    bool may_be_title = header->delimiter == ANY_SEPARATOR && taken == 2 && columns[ROLE_TIME] < 3;
    if (!columns[ROLE_SRC] || !columns[ROLE_DST] || may_be_title ||
        (taken == 1 && header->ids_guessed && columns[ROLE_SRC] + columns[ROLE_DST] != 3))
        return "the header does not name both src and dst; name them, or put # before a title";
    return NULL;
}

static struct header parse_with(const char *text, char delimiter)
{
    struct fields fields = split_fields(text, delimiter);
    struct header header = {
        .delimiter = delimiter, .count = fields.count, .last_column = fields.last_column};
    struct naming naming = {0};
    for (size_t column = 1; column <= fields.last_column; column++) {
        const char *field = field_at(&fields, column);
        /* Tabs that only align names leave gaps, which are not columns. */
        if (is_number(field) || (delimiter == '\t' && column > 1 && *field == '\0'))
            return (struct header){0};
        take_name(&header, &naming, field, column);
    }
    /* One word such as `from` makes no header of `Data from SNAP`. */
    bool is_prose = delimiter == ANY_SEPARATOR && header.known_names == 1 &&
                    naming.matches[ROLE_TIME] != MATCH_STRONG && !naming.names_other;
    if (is_prose || fields.last_column < 2)
        return (struct header){0};
    header.fault = choose_columns(&header, &naming);
    return header;
}

struct header header_parse(const char *text, bool in_comment)
{
    if (in_comment && strchr(text, ':')) /* As in `# Columns: src dst time`. */
        text = strchr(text, ':') + 1;
    struct header best = parse_with(text, ANY_SEPARATOR);
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        struct header header = parse_with(text, *delimiter);
        /* A delimiter wins a tie, since names may have spaces in them. */
        if (header.known_names > 0 &&
            (header.known_names >= best.known_names || header.known_names >= ROLES))
            best = header;
    }
    best.in_comment = in_comment;
    if (in_comment && best.known_names < 2)
        best.known_names = 0;
    return best;
}

struct fields header_split(const struct header *header, const char *line)
{
    if (header->delimiter != ANY_SEPARATOR && strchr(line, header->delimiter)) {
        struct fields fields = split_fields(line, header->delimiter);
        /* Too many tabs are there to align the fields. */
        if (header->delimiter != '\t' || fields.last_column <= header->count)
            return fields;
    }
    return split_fields(line, ANY_SEPARATOR);
}

bool header_fits(const struct header *header, const char *line)
{
    struct fields fields = header_split(header, line);
    bool same_width =
        fields.last_column <= header->last_column && header->last_column <= fields.count;
    bool mostly_known = 2 * header->known_names > header->last_column;
    if (header->in_comment)
        return same_width && 2 * header->known_names >= header->last_column;
    if (header->delimiter != ANY_SEPARATOR)
        return same_width || header->known_names >= 2;
    bool names_all = header->known_names >= ROLES && !header->fault;
    return mostly_known || names_all || (same_width && !strpbrk(line, ",;|"));
}

size_t header_time_column(const struct header *header, const struct fields *fields)
{
    const size_t *columns = header->columns;
    size_t time = columns[ROLE_TIME];
    if (fields->last_column > header->count) {
        /* Unquoted text between dst and a final time moves only the time. */
        bool text_between = columns[ROLE_SRC] < 3 && columns[ROLE_DST] < 3 && time > 3 &&
                            time == header->last_column && !is_number(field_at(fields, 3));
        return text_between ? fields->last_column : 0;
    }
    /* In a short line any column may be the absent one, which matters unless the first three are
     * all that is read. */
    bool reads_first_three = columns[ROLE_SRC] <= 3 && columns[ROLE_DST] <= 3 && time <= 3;
    bool is_short = fields->count < header->last_column && fields->count >= time;
    return is_short && !reads_first_three ? 0 : time;
}

size_t header_count_numbers(const struct header *header, const char *line)
{
    struct fields fields = header_split(header, line);
    size_t numbers = 0;
    for (enum role role = 0; role < ROLES; role++)
        numbers += is_number(field_at(&fields, header->columns[role]));
    return numbers;
}

bool header_reads_column(const struct header *header, size_t column)
{
    const size_t *columns = header->columns;
    return columns[ROLE_SRC] == column || columns[ROLE_DST] == column ||
           columns[ROLE_TIME] == column;
}
