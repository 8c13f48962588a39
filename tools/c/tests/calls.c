// Makes every call of the library, with good input and with bad. It runs in an empty directory.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bergy.h"

// The layouts of Arrow's C interfaces.
struct ArrowSchema;
struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#define J(...) #__VA_ARGS__
#define ROWS(...) (&(bergy_rows){.json = #__VA_ARGS__})
#define ARROW(stream) (&(bergy_rows){.arrow = &(stream)})
#define CHECK(fact) check(fact, __LINE__, #fact)
#define OK(call) expect(call, BERGY_OK, "", __LINE__)
#define FAILS(call, code, words) expect(call, code, words, __LINE__)
#define REFUSED(call, words) FAILS(call, BERGY_INVALID_INPUT, words)
#define HOLDS(db, table, options, rows) holds(db, table, options, rows, __LINE__)

static bergy_db *db;
static bergy_commit_info commit;
static char *text;

static void check(bool fact, int line, const char *detail) {
    if (!fact) {
        fprintf(stderr, "line %d: %s\n", line, detail);
        exit(1);
    }
}

static void expect(bergy_error *error, bergy_code code, const char *words, int line) {
    const char *message = bergy_error_message(error);
    check(bergy_error_code(error) == code && strstr(message, words), line, error ? message : "no error");
    bergy_error_free(error);
}

static void holds(bergy_db *from, const char *table, const char *options, const char *expected, int line) {
    char found[2000] = "";
    bergy_reader *reader;
    const char *row;
    expect(bergy_scan(from, table, options, &reader), BERGY_OK, "", line);
    while (expect(bergy_reader_next(reader, &row), BERGY_OK, "", line), row) strcat(found, row);
    bergy_reader_free(reader);
    check(!strcmp(found, expected), line, found);
}

// Whether the text that the last call gave has these words. It frees the text.
static bool gave(const char *words) {
    bool found = text && strstr(text, words);
    if (!found) fprintf(stderr, "%s\n", text ? text : "NULL");
    bergy_free(text);
    return found;
}

static void verbs(void) {
    const char *notes = J({"columns": [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}],
                           "primary_key": ["id"], "defaults": {"text": "blank"}, "exist_ok": true});
    OK(bergy_create_table(db, "notes", ROWS([{"id": 1, "text": "a"}, {"ID": 2}, {"id": 3, "text": null}]), notes));
    OK(bergy_create_table(db, "notes", ROWS({"id": 9}), notes));
    HOLDS(db, "notes", NULL, J({"id":1,"text":"a"}{"id":2,"text":"blank"}{"id":3,"text":null}));
    for (int again = 0; again < 2; again++) {
        OK(bergy_append(db, "notes", ROWS({"id": 4} {"id": 5}), J({"commit_key": "k", "message": "two"}), &commit));
        CHECK(commit.version == 2 && commit.rows_added == 2 && commit.repeated == again);
        CHECK(!commit.key_used_elsewhere);
    }
    OK(bergy_upsert(db, "notes", ROWS({"id": 1, "text": "it's"}), NULL, &commit));
    CHECK(commit.rows_added == 1 && commit.rows_deleted == 1);
    OK(bergy_update(db, "notes", J({"values_sql": {"text": "upper(text)"}, "where": "text = ?", "params": ["it's"]}), NULL));
    OK(bergy_update(db, "notes", J({"values": {"text": "b"}, "where": "id = 2"}), NULL));
    OK(bergy_delete(db, "notes", J({"where": "id > ?", "params": [3.5]}), NULL));
    OK(bergy_overwrite(db, "notes", ROWS({"id": 3, "text": "c"}), J({"where": "id = 3"}), NULL));
    HOLDS(db, "notes", J({"columns": ["text"]}), J({"text":"IT'S"}{"text":"b"}{"text":"c"}));
    HOLDS(db, "notes", J({"where": "id IN ?", "params": [[2, 7]]}), J({"id":2,"text":"b"}));
    HOLDS(db, "notes", J({"at": 1, "limit": 1}), J({"id":1,"text":"a"}));

    OK(bergy_get(db, "notes", "2", &text));
    CHECK(gave(J({"id":2,"text":"b"})));
    OK(bergy_get(db, "notes", "[7]", &text));
    CHECK(text == NULL);
    OK(bergy_history(db, "notes", NULL, &text));
    CHECK(gave(J("message":"two","commit_key":"k","changes":[{"table":"notes","operation":"append")));
    OK(bergy_describe(db, "notes", &text));
    CHECK(gave(J("primary_key":["id"])));

    OK(bergy_rename_table(db, "notes", "old", NULL, NULL));
    OK(bergy_drop_table(db, "old", NULL, NULL));
    OK(bergy_restore(db, NULL, J({"to": 1}), NULL));
    OK(bergy_table_names(db, &text));
    CHECK(gave(J(["notes"])));
}

#define EVERY_TYPE                                                                                           \
    J({"k":"00ff","b":true,"i":-7,"l":9007199254740993,"f":0.1,"d":"NaN","n":12345678901234567890.12,)       \
    J("day":"1969-12-31","t":"08:00:01","ts":"2026-01-05T08:00:00.000001Z","s":"a\"\n",)                 \
    J("u":"f79c3e09-677c-4bbd-a479-3f349cb785e7","list":[{"x":1},null],"map":{"7":[1.5]}})

static void types(void) {
    OK(bergy_create_table(db, "types", &(bergy_rows){.json = EVERY_TYPE}, J({"primary_key": ["k", "day"],
        "partition_by": ["day"], "columns": [{"name": "k", "type": "binary"}, {"name": "b", "type": "boolean"},
        {"name": "i", "type": "int"}, {"name": "l", "type": "long"}, {"name": "f", "type": "float"},
        {"name": "d", "type": "double"}, {"name": "n", "type": "decimal(22,2)"}, {"name": "day", "type": "date"},
        {"name": "t", "type": "time"}, {"name": "ts", "type": "timestamptz"}, {"name": "s", "type": "string"},
        {"name": "u", "type": "uuid"}, {"name": "list", "type": "list<struct<x: int>>"},
        {"name": "map", "type": "map<int, list<double>>"}]})));
    OK(bergy_overwrite_partitions(db, "types", &(bergy_rows){.json = EVERY_TYPE}, NULL, &commit));
    CHECK(commit.rows_deleted == 1);
    HOLDS(db, "types", NULL, EVERY_TYPE);
    OK(bergy_get(db, "types", J([{"hex": "00ff"}, "1969-12-31"]), &text));
    CHECK(gave(EVERY_TYPE));

    const char *misfits[] = {J("i": 1.5), J("i": 3000000000), J("n": 19.999), J("n": ""), J("f": 1e300), J("b": 7),
                             J("s": 7), J("ts": "2026-01-05T08:00:00.0000001Z"), J("u": "x"), J("list": [{"y": 1}]),
                             J("list": 1), J("map": {"x": []}), J("nope": null), J("k": "00")};
    for (size_t at = 0; at < sizeof misfits / sizeof *misfits; at++) {
        char rows[200];
        sprintf(rows, J({"k": "01", "day": "2026-01-05"} {"k": "02", "day": "2026-01-05", %s}), misfits[at]);
        REFUSED(bergy_append(db, "types", &(bergy_rows){.json = rows}, NULL, NULL), "row 2");
    }
    HOLDS(db, "types", J({"columns": ["k"]}), J({"k":"00ff"}));
}

static void constraints(void) {
    OK(bergy_create_table(db, "users", NULL, J({"primary_key": ["id"], "auto_id": "id", "unique": [["email"]],
        "indexes": [["age"]], "checks": {"adult": "age >= 18"}, "columns": [{"name": "id", "type": "long"},
        {"name": "email", "type": "string"}, {"name": "age", "type": "int"}]})));
    OK(bergy_append(db, "users", ROWS({"email": "a", "age": 30} {"email": "b", "age": 20} {"age": 40}), NULL, &commit));
    CHECK(commit.first_id == 1);
    FAILS(bergy_append(db, "users", ROWS({"email": "a"}), NULL, NULL), BERGY_CONSTRAINT, "email");
    FAILS(bergy_append(db, "users", ROWS({"age": 17}), NULL, NULL), BERGY_CONSTRAINT, "adult");
    HOLDS(db, "users", J({"columns": ["id"], "order_by": ["age DESC"], "offset": 1, "limit": 1}), J({"id":1}));
    HOLDS(db, "users", J({"columns": ["id"], "where": "age = 20"}), J({"id":2}));
    OK(bergy_describe(db, "users", &text));
    CHECK(gave(J("auto_id":"id","unique":[["email"]],"indexes":[["age"]],"checks":{"adult":"age >= 18"})));

    OK(bergy_append(db, "users", ROWS({"age": 50}), J({"commit_key": "k"}), &commit));
    CHECK(commit.repeated && commit.key_used_elsewhere);
}

static void transactions(void) {
    bergy_db *first, *second, *aborted;
    OK(bergy_begin(db, J({"message": "first"}), &first));
    OK(bergy_begin(db, J({"isolation": "snapshot"}), &second));
    OK(bergy_begin(db, NULL, &aborted));
    OK(bergy_delete(aborted, "notes", J({"where": "true"}), NULL));
    OK(bergy_close(aborted));

    OK(bergy_append(first, "notes", ROWS({"id": 8}), NULL, NULL));
    OK(bergy_append(second, "notes", ROWS({"id": 8}), NULL, NULL));
    REFUSED(bergy_append(first, "notes", ROWS({"id": 9}), J({"commit_key": "x"}), NULL), "bergy_begin");
    HOLDS(first, "notes", J({"where": "id > 3"}), J({"id":8,"text":"blank"}));
    HOLDS(db, "notes", J({"where": "id > 3"}), "");
    OK(bergy_commit(first, &commit));
    CHECK(commit.rows_added == 1);
    FAILS(bergy_commit(second, NULL), BERGY_CONFLICT, "notes");
    REFUSED(bergy_commit(first, NULL), "finished");
    REFUSED(bergy_commit(db, NULL), "store");
    OK(bergy_close(first));
    OK(bergy_close(second));
    OK(bergy_history(db, NULL, J({"limit": 1}), &text));
    CHECK(gave(J("message":"first")));
}

// A producer that gives the batches of a scan of `notes`, with text that is not UTF-8.
static int (*sound_next)(struct ArrowArrayStream *, struct ArrowArray *);
static int damaged_next(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
    int code = sound_next(stream, batch);
    if (!code && batch->release) batch->children[1]->buffers[2] = "\xff\xff\xff\xff\xff";
    return code;
}

static void arrow(void) {
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    int64_t sum = 0;
    OK(bergy_scan_arrow(db, "notes", NULL, &stream));
    while (CHECK(!stream.get_next(&stream, &batch)), batch.release) {
        const int64_t *ids = batch.children[0]->buffers[1];
        for (int64_t row = 0; row < batch.length; row++) sum += ids[batch.children[0]->offset + row];
        batch.release(&batch);
    }
    stream.release(&stream);
    CHECK(sum == 1 + 2 + 3 + 8);

    OK(bergy_scan_arrow(db, "types", NULL, &stream));
    OK(bergy_create_table(db, "copy", ARROW(stream), NULL));
    HOLDS(db, "copy", NULL, EVERY_TYPE);
    REFUSED(bergy_append(db, "copy", ARROW(stream), NULL, NULL), "released");

    OK(bergy_scan_arrow(db, "notes", J({"limit": 0}), &stream));
    REFUSED(bergy_overwrite(db, "copy", ARROW(stream), NULL, NULL), "id");
    OK(bergy_scan_arrow(db, "notes", NULL, &stream));
    FAILS(bergy_append(db, "nowhere", ARROW(stream), NULL, NULL), BERGY_NOT_FOUND, "nowhere");
    CHECK(!stream.release);

    OK(bergy_scan_arrow(db, "notes", J({"where": "id = 8"}), &stream));
    sound_next = stream.get_next;
    stream.get_next = damaged_next;
    REFUSED(bergy_upsert(db, "notes", ARROW(stream), NULL, NULL), "UTF-8");
}

static void bad_input(void) {
    bergy_db *other = db;
    FAILS(bergy_open("nowhere", J({"must_exist": true}), &other), BERGY_NOT_FOUND, "nowhere");
    CHECK(other == NULL);
    FAILS(bergy_append(db, "notes", ROWS({"id": 1}), NULL, NULL), BERGY_CONSTRAINT, "id");
    REFUSED(bergy_open(NULL, NULL, &other), "`path` is NULL");
    REFUSED(bergy_append(NULL, "notes", ROWS([]), NULL, NULL), "`db` is NULL");
    REFUSED(bergy_append(db, "\xff", ROWS([]), NULL, NULL), "UTF-8");
    REFUSED(bergy_append(db, "notes", &(bergy_rows){0}, NULL, NULL), "exactly one");
    REFUSED(bergy_append(db, "notes", &(bergy_rows){.json = "{\"id\": 20} {\"id\""}, NULL, NULL), "not valid JSON");
    REFUSED(bergy_overwrite(db, "notes", ROWS([]), J({"wher": "id = 1"}), NULL), "no option \"wher\"");
    REFUSED(bergy_overwrite(db, "notes", ROWS([]), J({"where": null}), NULL), "\"where\" is wrong");
    REFUSED(bergy_overwrite(db, "notes", &(bergy_rows){.json = ""}, NULL, NULL), "empty");
    REFUSED(bergy_delete(db, "notes", NULL, NULL), "\"where\" is missing");
    REFUSED(bergy_delete(db, "notes", "id = 1", NULL), "not a JSON object");
    REFUSED(bergy_get(db, "notes", "1", NULL), "`row` is NULL");
    REFUSED(bergy_create_table(db, "half", ROWS({"a": "x"}), J({"columns": [{"name": "a", "type": "int"}]})), "row 1");
    FAILS(bergy_describe(db, "half", &text), BERGY_NOT_FOUND, "half");
}

// Many rows, a reader that is dropped midway, and a backup.
static void many_rows(int total) {
    char *rows = malloc(total * 16), *end = rows;
    for (int id = 0; id < total; id++) end += sprintf(end, "{\"id\":%d}\n", id);
    OK(bergy_create_table(db, "many", &(bergy_rows){.json = rows}, J({"columns": [{"name": "id", "type": "int"}]})));
    free(rows);

    bergy_reader *reader;
    const char *row;
    OK(bergy_scan(db, "many", NULL, &reader));
    for (int id = 0; id <= 600; id++) OK(bergy_reader_next(reader, &row));
    CHECK(!strcmp(row, J({"id":600})));
    bergy_reader_free(reader);

    bergy_db *copy;
    uint64_t count, version;
    OK(bergy_backup(db, "backup", NULL, &version));
    OK(bergy_delete(db, "many", J({"where": "id = 10"}), &commit));
    OK(bergy_backup(db, "backup", J({"update": true}), &version));
    OK(bergy_open("backup", J({"read_only": true}), &copy));
    OK(bergy_count(copy, "many", J({"where": "id >= 10"}), &count));
    CHECK(count == (uint64_t)total - 11 && version == commit.version);
    OK(bergy_close(copy));
}

int main(int argc, char **argv) {
    CHECK(strchr(bergy_release(), '.'));
    OK(bergy_open("store", J({"memory_limit": "64MiB", "lock_timeout": "30s", "auto_maintenance": false}), &db));
    verbs();
    types();
    constraints();
    transactions();
    arrow();
    bad_input();
    many_rows(argc > 1 ? atoi(argv[1]) : 700);
    OK(bergy_close(db));
    puts("passed");
    return 0;
}
