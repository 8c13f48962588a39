// Bergy, an embedded transactional table store. docs/c.md is the manual.
//
// A call returns NULL, or an error for bergy_error_free. Text is UTF-8 and ends with a zero byte.
// `options` is a JSON object, or NULL for the defaults. `commit` may be NULL.
//
// Generated from tools/c/src by `BERGY_WRITE_HEADER=1 cargo test -p bergy-c header`.

#ifndef BERGY_H
#define BERGY_H

#include <stdbool.h>
#include <stdint.h>

// Arrow's C stream interface defines this, in nanoarrow.h or arrow/c/abi.h.
struct ArrowArrayStream;

// What went wrong, sorted by what the caller does next. A later release may add codes.
typedef enum bergy_code {
  // No error.
  BERGY_OK = 0,
  // Another commit broke an assumption. Nothing was written: read again and retry.
  BERGY_CONFLICT = 1,
  // The rows break a rule of the table, such as its key.
  BERGY_CONSTRAINT = 2,
  // The call makes no sense as given.
  BERGY_INVALID_INPUT = 3,
  // No such store, table, version or tag.
  BERGY_NOT_FOUND = 4,
  // The version is not retained.
  BERGY_EXPIRED = 5,
  // The lock time-out passed. Nothing was written: try again.
  BERGY_BUSY = 6,
  // A file is damaged.
  BERGY_CORRUPT = 7,
  // The operating system refused. Nothing was written.
  BERGY_IO = 8,
  // The disk is full. Nothing was written.
  BERGY_DISK_FULL = 9,
  // The commit is whole or absent, and it is not known which. Repeat it with its commit key.
  BERGY_OUTCOME_UNKNOWN = 10,
  // A newer release wrote the store.
  BERGY_NEWER_FORMAT = 11,
  // The call was cancelled. Nothing was written.
  BERGY_INTERRUPTED = 12,
  // A fault in Bergy itself.
  BERGY_INTERNAL = 13,
} bergy_code;

// An open store, or a transaction on one. Threads may share it.
typedef struct bergy_db bergy_db;

// A code and a message.
typedef struct bergy_error bergy_error;

// A scan in progress, for one thread at a time. It keeps its version from being vacuumed.
typedef struct bergy_reader bergy_reader;

// What a write did.
typedef struct bergy_commit_info {
  // The version that it made, or the newest if it changed nothing. In a transaction, the transaction's base.
  uint64_t version;
  // An update counts each row that it changes both here and as deleted.
  uint64_t rows_added;
  // The rows that it removed.
  uint64_t rows_deleted;
  // Its commit key had been used, so nothing was written, and this describes that first commit.
  bool repeated;
  // It is repeated, but that first commit changed other tables. So this write is most likely lost: give it a
  // key of its own.
  bool key_used_elsewhere;
  // The first automatic id that it gave out, or 0. One write's ids are consecutive.
  int64_t first_id;
  // Room for later releases.
  uint64_t reserved[3];
} bergy_commit_info;

// The rows of a write. Set one field, and leave the other NULL.
typedef struct bergy_rows {
  // An object for each row: in an array, or one after another.
  const char *json;
  // The call takes the stream over and releases it, even if it fails.
  struct ArrowArrayStream *arrow;
} bergy_rows;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Opens the store in the directory `path`, and creates it if there is none.
//
// Options: read_only, must_exist, exclusive, memory_maps, auto_maintenance, memory_limit, threads, lock_timeout.
struct bergy_error *bergy_open(const char *path,
                               const char *options,
                               struct bergy_db **db);

// Closes a store, or aborts a transaction that was not committed. It frees the handle even if it fails.
// NULL is ignored.
struct bergy_error *bergy_close(struct bergy_db *db);

// Begins a transaction. Calls on the new handle see its writes, and `bergy_commit` publishes them together.
//
// Options: isolation ("serializable" or "snapshot"), at, message, commit_key.
struct bergy_error *bergy_begin(const struct bergy_db *db,
                                const char *options,
                                struct bergy_db **transaction);

// Publishes a transaction's writes as one version, or none of them. Close the handle afterwards, either way.
struct bergy_error *bergy_commit(const struct bergy_db *transaction, struct bergy_commit_info *commit);

// Copies the store into a new or empty directory, while others write. `version`, unless it is NULL, gets the
// copy's newest version.
//
// Options: update (the directory may be an earlier backup of this store, which gets only what is new).
struct bergy_error *bergy_backup(const struct bergy_db *db,
                                 const char *directory,
                                 const char *options,
                                 uint64_t *version);

// The error's code, or `BERGY_OK` for NULL.
enum bergy_code bergy_error_code(const struct bergy_error *error);

// The thing, the cause and the way out, or "" for NULL. It lasts until the error is freed.
const char *bergy_error_message(const struct bergy_error *error);

// Frees an error. NULL is ignored.
void bergy_error_free(struct bergy_error *error);

// Frees text that a call stored through a `char **`. NULL is ignored.
void bergy_free(char *text);

// The library's release, such as "0.1.0". It is not freed.
const char *bergy_release(void);

// Starts a scan whose rows come as JSON, from `bergy_reader_next`.
//
// Options: columns, where, params, at, order_by, limit, offset.
struct bergy_error *bergy_scan(const struct bergy_db *db,
                               const char *table,
                               const char *options,
                               struct bergy_reader **reader);

// Starts a scan as an Arrow stream, which the caller releases. Its options are those of `bergy_scan`.
struct bergy_error *bergy_scan_arrow(const struct bergy_db *db,
                                     const char *table,
                                     const char *options,
                                     struct ArrowArrayStream *stream);

// Counts the rows that `bergy_scan` would give with the same options.
struct bergy_error *bergy_count(const struct bergy_db *db,
                                const char *table,
                                const char *options,
                                uint64_t *count);

// Gives the row with a primary key as a JSON object, for `bergy_free`, or NULL if there is none.
// `key` is JSON: a value, or an array with one for each column of the key.
struct bergy_error *bergy_get(const struct bergy_db *db, const char *table, const char *key, char **row);

// Gives a table's commits, newest first, as a JSON array for `bergy_free`. If `table` is NULL, the store's.
//
// Options: limit, maintenance.
struct bergy_error *bergy_history(const struct bergy_db *db,
                                  const char *table,
                                  const char *options,
                                  char **json);

// Gives the next row as a JSON object, or NULL at the end. The text is the reader's, and lasts until its next call.
struct bergy_error *bergy_reader_next(struct bergy_reader *reader,
                                      const char **row);

// Ends a scan, at any point. NULL is ignored.
void bergy_reader_free(struct bergy_reader *reader);

// Creates a table, with its first rows unless `rows` is NULL.
//
// Options: columns (an Arrow stream's by default), primary_key, partition_by, sort_by, defaults, auto_id,
// unique and indexes (arrays of arrays of columns), checks, exist_ok, message, commit_key.
struct bergy_error *bergy_create_table(const struct bergy_db *db,
                                       const char *table,
                                       const struct bergy_rows *rows,
                                       const char *options);

// Drops a table. `bergy_restore` brings it back for as long as its versions are retained.
//
// Options: message, commit_key.
struct bergy_error *bergy_drop_table(const struct bergy_db *db,
                                     const char *table,
                                     const char *options,
                                     struct bergy_commit_info *commit);

// Renames a table.
//
// Options: message, commit_key.
struct bergy_error *bergy_rename_table(const struct bergy_db *db,
                                       const char *table,
                                       const char *new_name,
                                       const char *options,
                                       struct bergy_commit_info *commit);

// Makes an old version of a table current again, as a new commit. If `table` is NULL, of every table.
//
// Options: to (required), message, commit_key.
struct bergy_error *bergy_restore(const struct bergy_db *db,
                                  const char *table,
                                  const char *options,
                                  struct bergy_commit_info *commit);

// Gives the tables' names as a JSON array, for `bergy_free`.
struct bergy_error *bergy_table_names(const struct bergy_db *db, char **json);

// Gives a table's definition and size as a JSON object, for `bergy_free`.
struct bergy_error *bergy_describe(const struct bergy_db *db, const char *table, char **json);

// Adds rows.
//
// Options: message, commit_key.
struct bergy_error *bergy_append(const struct bergy_db *db,
                                 const char *table,
                                 const struct bergy_rows *rows,
                                 const char *options,
                                 struct bergy_commit_info *commit);

// Adds rows, each in place of any row with its key.
//
// Options: on (the primary key by default), message, commit_key.
struct bergy_error *bergy_upsert(const struct bergy_db *db,
                                 const char *table,
                                 const struct bergy_rows *rows,
                                 const char *options,
                                 struct bergy_commit_info *commit);

// Replaces all rows, or those that match a filter.
//
// Options: where, params, message, commit_key.
struct bergy_error *bergy_overwrite(const struct bergy_db *db,
                                    const char *table,
                                    const struct bergy_rows *rows,
                                    const char *options,
                                    struct bergy_commit_info *commit);

// Replaces each partition that `rows` has a row of.
//
// Options: message, commit_key.
struct bergy_error *bergy_overwrite_partitions(const struct bergy_db *db,
                                               const char *table,
                                               const struct bergy_rows *rows,
                                               const char *options,
                                               struct bergy_commit_info *commit);

// Removes the rows that match a filter.
//
// Options: where (required), params, message, commit_key.
struct bergy_error *bergy_delete(const struct bergy_db *db,
                                 const char *table,
                                 const char *options,
                                 struct bergy_commit_info *commit);

// Sets columns in the rows that match a filter.
//
// Options: values, values_sql, where (required), params, message, commit_key.
struct bergy_error *bergy_update(const struct bergy_db *db,
                                 const char *table,
                                 const char *options,
                                 struct bergy_commit_info *commit);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BERGY_H */
