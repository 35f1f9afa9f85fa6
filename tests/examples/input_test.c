/* What the triangles example makes of its file and its command line. */
#include "alloc/util.h"
#include "tests/examples/runner.h"

#include <string.h>

static struct outcome run_on(const char *text, const char *step)
{
    write_file("in", text);
    return example_run("triangles in --step %s", step);
}

static void every_dialect_reads_alike(void **state)
{
    (void)state;
    static const char *const files[] = {
        "1 2 10\n2 3 10\n3 1 11\n",
        "3 1 11\n2 3 10.999\n2 1 10\n1 2 10\n3 3 11",
        "1\t2\t10\n2\t\t3\t10\t\n  3   1   11  \n",
        "1,2,10\n2, 3 , 10\n3,1,11,,\n,,\n",
        "1;2;10,5\n2;3;10\n3;1;11;\n",
        "1,2;10\n2 3,10\n3\t1 11\n",
        "\"1\",\"2\",\"10\"\n'2' '3' '10'\n\" 3 \";\"1\";\"11,0\"\n",
        "\357\273\2771 2 10\r\n\r\n2\302\2403 10\r\n3 1 11\r\n",
        "1 2 10\r2 3 10\r3 1 11\r",
        "# 7 8 9\n% 7 8 9\n1 2 10 # 99\n  // 7 8 9\n2,3,10 # 9,9\n\n3 1 11\n\"# a, b\",,\n",
        "Time series of each source, by day\n\nsrc dst time\n1 2 10\n2 3 10\n3 1 11\n",
        "2004 message log\nsep=;\n\"Source\";\"Target\";\"Time\"\n1;2;10\n2;3;10\n3;1;11\n",
        "1 2 7 x 10\n2 3 1\t10\n3 1 11\n",
        "1,2,\"a, \"\"b\"\" 5\",10\n2,3,it's #1,10\n3,1,,11\n",
        "1.0,2.0,10.0\n2.000000000000000000e+00,3,10\n3,1,11\n",
        "+1 002 +10\n2 3 1.0e1\n3 1 1100E-2\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct outcome outcome = run_on(files[i], "1");
        if (outcome.status != 0 || strcmp(outcome.out, "10\t2\t0\n11\t3\t1\n") != 0)
            fail_msg("%s\ngave\n%s%s", files[i], outcome.out, outcome.err);
    }
}

static void named_columns_are_found_by_name(void **state)
{
    (void)state;
    static const char *const files[] = {
        "src dst time weight\n1 2 10 7\n2 3 10 8\n3 1 11 9\n",
        "time,src,dst\n10,1,2\n10,2,3\n11,3,1\n",
        ("\357\273\277\"TARGET\";\"Weight\";\"TimeStamp\";\"Source\"\r\n2;0,5;10,5;1\r\n;;;\r\n"
         "3;;10;2\r\n1;2;11;3\r\n"),
        ("Full name,From Node,To Node,Time (s),Note\nAnn Lee,1,2,10,\"a, b\"\n,2,3,10\t,\n"
         "Bo,3,1,11,x y\n"),
        ("\tsender_id\tnote\treceiver_id\tunix_time\n0\t1\t\t2\t10\n1\t2\ta b\t3\t10\n"
         "2\t3\t\t1\t11\n"),
        "ts\t\tsrc\t\tdst\n10\t\t1\t\t2\n10\t2\t3\n11\t\t3\t1\n",
        "ts\tsrc\tdst\n10\t\t1\t\t2\n10 2 3\n11\t3\t1\n",
        "t i j\n10 1 2\n10 2 3\n11 3 1\n",
        "node1,node2,createdAt,w\n1,2,10,7\n2,3,10,7\n3,1,11,7\n",
        "a b time weight\n1 2 10 7\n2 3 10 8\n3 1 11 9\n",
        "time,a,b\n10,1,2\n10,2,3\n11,3,1\n",
        ",user,item,rating,timestamp\n0,1,2,5,10\n1,2,3,5,10\n2,3,1,5,11\n",
        "reply_time,time,date,src,dst\n7,10,x,1,2\n7,10,x,2,3\n7,11,x,3,1\n",
        "# Nodes: 3\n# FromNodeId\tToNodeId\tTime\tSign\n1\t2\t10\t1\n2\t3\t10\t1\n3\t1\t11\t1\n",
        "% Columns: time src dst\n10 1 2\n10 2 3\n11 3 1\n",
        "#,src,dst,time,w\n1,1,2,10,7\n2,2,3,10,7\n3,3,1,11,7\n",
        "Log from 2004,,\nSource,Survey 7,\n,,\ntime,src,dst\ns,-,-\n10,1,2\n10,2,3\n11,3,1\n",
        "```\n| time | src | dst |\n|---|---|---|\n| 10 | 1 | 2 |\n|10|2|3|\n|11|3|1|\n```\n",
        "src dst text time\n1 2 good day 10\n2 3 hi 10\n3 1 see you at 5 11\n",
        "src dst time note\n1 2 10\n2 3 10 x\n3 1 11\n",
        /* These have no header. */
        "Messages from Ann to Bo\n1 2 10\n2 3 10\n3 1 11\n",
        "# Time series data\n# src dst [...] time\n1 2 10\n2 3 10\n3 1 11\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct outcome outcome = run_on(files[i], "1");
        if (outcome.status != 0 || strcmp(outcome.out, "10\t2\t0\n11\t3\t1\n") != 0 ||
            strstr(outcome.err, "triangles: "))
            fail_msg("%s\ngave\n%s%s", files[i], outcome.out, outcome.err);
    }
}

static void a_header_that_leaves_doubt_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"src dst weight\n1 2 3\n", "line 1: the header has no time column"},
        {"Title\nSource,Target\n1,2\n", "line 2: the header has no time column"},
        {"a b weight\n1 2 3\n", "line 1: the header has no time column"},
        {"name;from;to;colour\nann;1;2;red\n", "line 1: the header has no time column"},
        {"# src dst weight\n1 2 3\n", "line 1: the header has no time column"},
        {"src,dst,time,timestamp\n1,2,3,4\n",
         "line 1: two columns of the header could be the time"},
        {"from,source,to,time\n1,2,3,4\n", "line 1: two columns of the header could be src"},
        {"src,weight,time\n1,2,3\n", "line 1: the header does not name both src and dst"},
        {"a,b,source,time\n1,2,3,4\n", "line 1: the header does not name both src and dst"},
        {"time a b\n1 2 3\n", "line 1: the header does not name both src and dst"},
        {"src,dst,time\n1,2,3\n1,2,3,5\n", "line 3: 4 fields, but the header on line 1 has 3"},
        {"src dst w time\n1 1 2 3 4\n", "line 2: 5 fields, but the header on line 1 has 4"},
        {"src dst w time x\n1 2 3 4\n", "line 2: 4 fields, but the header on line 1 has 5"},
        {"src dst weight time\n1 2 3\n", "line 2: time is missing"},
        {"src\tdst\ttime\tweight\n1\t2\t\t4\n", "line 2: time is missing"},
        {"time,src,dst\n3,1,x\n", "line 2: dst 'x'"},
        {"tag,src,dst,time\n#a,1,2,3\n", "line 2: this could be a comment or data"},
        {"tag,src,dst,time\na,1,2,3\n#a,1,2,3\n", "line 3: this could be a comment or data"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(run_on(cases[i][0], "1"), cases[i][1]);
}

static void a_doubtful_reading_is_reported(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"a,b,c,time\n1,2,2,3\n", "3\t1\t0\n", "so columns 1 and 2 were taken"},
        {"src dst time\nann bob 1\n1 2 3\n", "3\t1\t0\n", "line 2 is not data"},
        {"1 2 1082040961000\n", "1082040961000\t1\t0\n", "if it is in milliseconds"},
        {"von;nach;Gewicht\n1;2;3\n", "3\t1\t0\n", "no header names a time column"},
        {"Data from SNAP\n1 2 3\n", "3\t1\t0\n", "no header names a time column"},
        {"Time series data\n1,2,3\n", "3\t1\t0\n", "no header names a time column"},
        {"src dst time\n", "", "has no lines of data"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = run_on(cases[i][0], "1");
        assert_printed(outcome, cases[i][1]);
        assert_non_null(strstr(outcome.err, cases[i][2]));
    }
}

static void messages_are_valid_text(void **state)
{
    (void)state;
    /* Four-byte characters, at each offset from the 40 bytes at which a field is cut. */
    static const char face[] = "\360\237\231\202";
    for (int padding = 1; padding <= 4; padding++) {
        char field[128], line[256], cause[256];
        int size = snprintf(field, sizeof field, "%.*s", padding, "xxxx");
        while (size < 60)
            size += snprintf(field + size, sizeof field - (size_t)size, "%s", face);
        snprintf(line, sizeof line, "1 2 3\n%s 2 3\n", field);
        snprintf(cause, sizeof cause, "src '%.*s...' is not", padding + 36, field);
        assert_refused(run_on(line, "1"), cause);
    }
    assert_refused(run_on("1 2 caf\351\n", "1"), "time 'caf?' is not");
    /* An overlong form, a surrogate, a code past U+10FFFF and a C1 control. */
    assert_refused(run_on("1 2 a\300\200b\355\240\200c\364\220\200\200d\302\233e\n", "1"),
                   "time 'a??b???c????d??e' is not");
    assert_refused(example_run("triangles caf\351-caf\303\251"), "cannot open caf?-caf\303\251:");
    assert_refused(example_run("triangles --step \377"), "not '?'");
    assert_refused(example_run("triangles -\303\251"), "there is no option -?\n");
    write_file("in", "1 2 3\n");
    assert_refused(example_run("triangles in --store in/caf\351"), "in/caf?");
}

static void steps_are_exact(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"0.3", "0.1", "3"},
        {"0.29999999999999999999999999", "0.1", "2"},
        {"86399.999999999999999999", "86400", "0"},
        {"86400", "86400", "1"},
        {"-0", "1", "0"},
        {"-1", "86400", "-1"},
        {"-86400", "86400", "-1"},
        {"-86400.0000000000000000000001", "86400", "-2"},
        {"-1e-99999999999999999999", "1", "-1"},
        {"0e99999999999999999999", "1", "0"},
        {"-.5", "2.5e-1", "-2"},
        {"1700000000999999999", "1e9", "1700000000"},
        {"9223372036854775807", "1", "9223372036854775807"},
        {"-9223372036854775808", "1", "-9223372036854775808"},
        {"18446744073709551615", "3", "6148914691236517205"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char line[128], row[128];
        snprintf(line, sizeof line, "1 2 %s\n", cases[i][0]);
        snprintf(row, sizeof row, "%s\t1\t0\n", cases[i][2]);
        assert_printed(run_on(line, cases[i][1]), row);
    }
}

static void steps_run_from_the_earliest_line_to_the_latest(void **state)
{
    (void)state;
    assert_printed(run_on("", "1"), "");
    assert_printed(run_on("# nothing\n\nsrc,dst,time\n", "1"), "");
    assert_printed(run_on("5 5 1\n1 2 0\n5 5 -1\n", "1"), "-1\t0\t0\n0\t1\t0\n1\t1\t0\n");
    assert_printed(example_run("triangles in --step 1 --window 18446744073709551615"),
                   "-1\t0\t0\n0\t1\t0\n1\t1\t0\n");
}

static void a_bad_line_is_named_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"1 2 3\n1 2\n", "line 2: time is missing"},
        {"1 2\n", "line 1: time is missing"},
        {"1,2,9,3\n1,2,9,\n", "line 2: time is missing"},
        {"1\t2\t9\t3\n1\t2\t9\t\n", "line 2: time is missing"},
        {"1,2,3\r\n\r\n1,,2,3\r\n", "line 3: dst is missing"},
        {"1 2 3\nsrc dst time\n", "line 2: src 'src' is not an unsigned integer"},
        {"1 x 3\n1 2 3\n", "line 1: dst 'x'"},
        {"-1 2 3\n", "line 1: src '-1'"},
        {"1 2 3\n1.5 2 3\n", "line 2: src '1.5'"},
        {"1.23457E+18 2 3\n", "line 1: src '1.23457E+18'"},
        {"18446744073709551616 2 3\n", "above the largest id"},
        {"1 2 3\n\033[2J 2 3\n", "src '?[2J'"},
        {"1 2 3\n#REF!,2,3\n", "line 2: src '#REF!'"},
        {"1 2 3 #N/A\n", "line 1: time '#N/A'"},
        {"about 1,2,3\n1,2,3\n", "line 1: src 'about'"},
        {"src,dst,weight,time\n1,2,5,\n", "line 2: time is missing"},
        {"1.23457E+11 2 3\n", "line 1: src '1.23457E+11'"},
        {"9007199254740994.0 2 3\n", "line 1: src '9007199254740994.0'"},
        {"1 2 nan\n", "line 1: time 'nan' is not a number"},
        {"1 2 0x10\n", "time '0x10'"},
        {"1 2 1e\n", "time '1e'"},
        {"1 2 \"3\n", "time '\"3'"},
        {"1,2,2004-04-15 14:56\n", "time '2004-04-15 14:56'"},
        {"1;2;1 082 040\n", "time '1 082 040'"},
        {"1 2 1082,040,961\n", "time '1082,040,961'"},
        {"1;2;1,082\n", "time '1,082' is ambiguous"},
        {"1 2 1e20\n", "not between -1e20 and 1e20"},
        {"1 2 9223372036854775808\n", "give a larger --step"},
        {"1 2 0\n1 2 1000000000\n", "line 2: time '1000000000' makes the file span over"},
        {"1 2 9e18\n1 2 -9e18\n", "line 2: time '-9e18' makes the file span over"},
        {"from to time\nann bob 1\nbob cy 2\n", "line 2: neither this line nor any other"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(run_on(cases[i][0], "1"), cases[i][1]);
}

static void a_title_that_might_be_data_is_reported(void **state)
{
    (void)state;
    struct outcome outcome = run_on("ann bob 1\n1 2 3\n", "1");
    assert_printed(outcome, "3\t1\t0\n");
    assert_non_null(strstr(outcome.err, "line 1 is not data"));
}

static void what_is_no_text_file_is_refused(void **state)
{
    (void)state;
    FILE *file = fopen("in", "w");
    assert_true(file && fwrite("\377\3761\0 \0", 6, 1, file) == 1 && fclose(file) == 0);
    assert_refused(example_run("triangles in"), "save it as UTF-8");
    file = fopen("in", "w");
    assert_true(file && fprintf(file, "1 2 %2000000d", 3) > 0 && fclose(file) == 0);
    assert_refused(example_run("triangles in"), "line 1: longer than");
    assert_refused(example_run("triangles absent"), "cannot open absent");
    assert_refused(example_run("triangles ."), "cannot read .");
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--step 0", "--step takes"},
        {"--step -1", "--step takes"},
        {"--step 1d", "--step takes"},
        {"--step 1.5e-18", "--step takes"},
        {"--window 0", "--window takes"},
        {"--window 1.5", "--window takes"},
        {"--threads 0", "--threads takes"},
        {"--threads 1025", "--threads takes"},
        {"--workers -1", "--workers takes"},
        {"--workers", "Usage:"},
        {"--colour", "Usage:"},
        {"a b", "give one FILE"},
        {"--step 1e-9", "give a larger --step"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(example_run("triangles %s", cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dialect_reads_alike),
        cmocka_unit_test(named_columns_are_found_by_name),
        cmocka_unit_test(a_header_that_leaves_doubt_is_refused),
        cmocka_unit_test(a_doubtful_reading_is_reported),
        cmocka_unit_test(messages_are_valid_text),
        cmocka_unit_test(steps_are_exact),
        cmocka_unit_test(steps_run_from_the_earliest_line_to_the_latest),
        cmocka_unit_test(a_bad_line_is_named_with_its_cause),
        cmocka_unit_test(a_title_that_might_be_data_is_reported),
        cmocka_unit_test(what_is_no_text_file_is_refused),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
