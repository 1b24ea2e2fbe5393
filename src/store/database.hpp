#pragma once

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/reading.hpp"
#include "base/result.hpp"
#include "base/units.hpp"

struct sqlite3;
struct sqlite3_stmt;

// SQLite, with our types.
namespace gpuward::store {

/// An Error's system_code for a file that is not a sound store.
constexpr int damaged_code = EUCLEAN;

/// The write-ahead log is emptied at this length, or sooner.
constexpr std::uint64_t usual_log_bytes = 2 * MiB;

struct Blob {
    std::string_view bytes;
};

class Database;

/// The rows of one query. Columns are taken from left to right. A time is Unix milliseconds, and NULL is unknown.
class Rows {
public:
    Rows(Database& database, sqlite3_stmt* statement) : database_(database), statement_(statement) {}
    Rows(const Rows&) = delete;
    Rows& operator=(const Rows&) = delete;
    ~Rows();

    /// Moves to the next row, and takes its first columns.
    template <class... Values>
    bool next(Values&... values) {
        if (!step()) return false;
        take(values...);
        return true;
    }

    template <class... Values>
    void take(Values&... values) {
        ((read(values), ++column_), ...);
    }

private:
    bool step();
    bool is_null() const;
    std::int64_t integer() const;
    void read(double& value) const;
    void read(std::string_view& value) const; // valid until the next row
    void read(std::string& value) const;
    void read(WallTime& value) const { value = from_unix_milliseconds(integer()); }

    template <std::integral T>
    void read(T& value) const {
        value = static_cast<T>(integer());
    }

    template <class T>
    void read(std::optional<T>& value) const {
        value.reset();
        if (!is_null()) read(value.emplace());
    }

    template <class T>
    void read(Reading<T>& value) const {
        std::optional<T> known;
        read(known);
        value = Reading<T>::from(known, Missing::unsupported);
    }

    Database& database_;
    sqlite3_stmt* statement_;
    int column_ = 0;
};

/// One connection. After a failure every statement does nothing and gives no rows, until `take_status` reports it.
class Database {
public:
    enum class Mode : std::uint8_t { read, read_unchanging, write, create };

    /// Every file that SQLite opens for it must be one that os::open_trusted_file accepts.
    static Result<Database> open(const std::string& path, Mode mode);
    static Result<Database> in_memory() { return open(":memory:", Mode::create); }

    template <class... Values>
    Rows query(std::string_view sql, const Values&... values) {
        sqlite3_stmt* statement = prepare(sql);
        [[maybe_unused]] int position = 0;
        if (statement != nullptr) (bind(statement, ++position, values), ...);
        return {*this, statement};
    }

    /// Returns how many rows it changed.
    template <class... Values>
    std::int64_t run(std::string_view sql, const Values&... values) {
        for (Rows rows = query(sql, values...); rows.next();) {
        }
        return changes();
    }

    /// The first column of the first row.
    template <class T, class... Values>
    std::optional<T> one(std::string_view sql, const Values&... values) {
        std::optional<T> value;
        query(sql, values...).next(value);
        return value;
    }

    /// Several statements, with no values.
    void script(const char* sql);
    /// Fails the transaction under way.
    void report(Error error);
    /// For content that SQLite accepts and that makes no sense.
    void report_damage(std::string_view what);
    bool has_failed() const { return failure_.has_value(); }
    Result<> take_status();
    void roll_back();

    /// How long a statement waits for another's lock.
    void set_patience(Seconds patience);
    /// Asks that the transaction under way outlast a loss of power.
    void make_durable() { wants_sync_ = true; }
    /// After a commit: syncs where that was asked for, and empties a write-ahead log of that length.
    void settle(std::uint64_t longest_log_bytes);
    /// Whether its path now names another file, or none.
    bool has_moved() const;

private:
    friend class Rows;

    struct Closer {
        void operator()(sqlite3* connection) const;
        void operator()(sqlite3_stmt* statement) const;
    };

    Database(sqlite3* connection, std::string path) : connection_(connection), path_(std::move(path)) {}

    sqlite3_stmt* prepare(std::string_view sql);
    std::int64_t changes() const;
    void note(int code);

    static void bind_integer(sqlite3_stmt* statement, int position, std::int64_t value);
    static void bind(sqlite3_stmt* statement, int position, double value);
    static void bind(sqlite3_stmt* statement, int position, std::string_view text);
    static void bind(sqlite3_stmt* statement, int position, Blob blob);

    static void bind(sqlite3_stmt* statement, int position, WallTime time) {
        bind_integer(statement, position, unix_milliseconds(time));
    }

    template <std::integral T>
    static void bind(sqlite3_stmt* statement, int position, T value) {
        bind_integer(statement, position, static_cast<std::int64_t>(value));
    }

    /// A place that is left unbound is NULL.
    template <class T, template <class> class Maybe>
        requires std::same_as<Maybe<T>, std::optional<T>> || std::same_as<Maybe<T>, Reading<T>>
    static void bind(sqlite3_stmt* statement, int position, const Maybe<T>& value) {
        if (value) bind(statement, position, *value);
    }

    std::unique_ptr<sqlite3, Closer> connection_;
    std::map<std::string, std::unique_ptr<sqlite3_stmt, Closer>, std::less<>> statements_;
    std::string path_;
    std::optional<Error> failure_;
    bool wants_sync_ = false;
};

} // namespace gpuward::store
