// Package snapshot turns SELECTs into rows of canonical text, the same text that
// the binlog gives. It takes no row locks, and knows nothing of the stream.
package snapshot

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

const (
	// timeLimit is how long the server lets a statement run. DDL that waits for the
	// statement holds up every writer of the table for as long.
	timeLimit = 2 * time.Second
	// longestTimeLimit is reached only by a statement that asks for a single row.
	longestTimeLimit = 128 * time.Second
	// grace is how much longer than its time limit the server may be silent.
	grace = 10 * time.Second
	// stallLimit is how long the server waits for rows to be taken.
	stallLimit = 10 * time.Minute
)

// sessionSettings add to those that every connection has.
var sessionSettings = map[string]string{
	"character_set_results": "binary", // the stored bytes, unconverted
	"time_zone":             "+00:00",
	"sql_mode":              "ALLOW_INVALID_DATES",
	"sql_auto_is_null":      "OFF",
	"sql_buffer_result":     "OFF",
	"sql_safe_updates":      "OFF",
	"completion_type":       "NO_CHAIN",
	"lock_wait_timeout":     "1",
	"max_execution_time":    "0",
	"max_statement_time":    "0",
	"net_write_timeout":     strconv.Itoa(int(stallLimit.Seconds())),
	"wait_timeout":          "86400",
	// Past its limit the optimizer would scan the table.
	"range_optimizer_max_mem_size": "0",
	// Cached statistics can be a day old, and refreshing the cache is a write.
	"information_schema_stats_expiry":                  "0",
	"show_gipk_in_create_table_and_information_schema": "ON",
	"idle_transaction_timeout":                         "0",
	"idle_readonly_transaction_timeout":                "0",
}

// Reader reads tables over one connection, for one goroutine. After an error that
// is not the server's own, ErrNoTable or ErrBadKey, it must not be used again.
type Reader struct {
	server *mysql.Server
	packer packer
	pace   pace
	// roundTrip is the least that a query has taken, during which it holds no lock.
	roundTrip time.Duration
	// last is the key of the last row that was added to a chunk.
	last bound
	// visible is a position before which every transaction is known to be visible.
	visible mysql.Position
}

// NewReader sets up the session. The caller closes the server.
func NewReader(server *mysql.Server) (*Reader, error) {
	r := &Reader{server: server}
	_, err := server.Set(sessionSettings)
	if err == nil {
		// init_connect may have begun a transaction.
		err = r.run("ROLLBACK", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
	}
	if err != nil {
		return nil, fmt.Errorf("set up a session for snapshots: %w", err)
	}
	return r, nil
}

func (r *Reader) run(statements ...string) error {
	for _, statement := range statements {
		if _, err := r.server.Query(statement); err != nil {
			return err
		}
	}
	return nil
}

// start begins a SELECT, of which the first word is left out, under a time limit.
func (r *Reader) start(selection string, limit time.Duration) (*mysql.Result, error) {
	head := fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */ ", limit.Milliseconds())
	if r.server.MariaDB() {
		head = fmt.Sprintf("SET STATEMENT max_statement_time = %g FOR SELECT SQL_NO_CACHE ", limit.Seconds())
	}
	return r.server.Select(head+selection, limit+grace)
}

func timedOut(err error) bool {
	const onMySQL, onMariaDB = 3024, 1969
	return mysql.HasCode(err, onMySQL, onMariaDB, gomysql.ER_FILSORT_ABORT)
}

// ErrNoTable says that the server has no such table.
var ErrNoTable = errors.New("the server has no such table")

// failed says what a failure to read a table means.
func failed(name fmt.Stringer, err error) error {
	switch {
	case err == nil:
		return nil
	case mysql.HasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR):
		err = ErrNoTable
	case mysql.HasCode(err, gomysql.ER_LOCK_WAIT_TIMEOUT):
		err = fmt.Errorf("another session has it locked, by DDL or LOCK TABLES: %w", err)
	case mysql.HasCode(err, gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR):
		err = fmt.Errorf("%w; grant SELECT on the whole table, or exclude it", err)
	}
	return fmt.Errorf("read %s: %w", name, err)
}

func where(conditions ...string) string {
	var given []string
	for _, condition := range conditions {
		if condition != "" {
			given = append(given, "("+condition+")")
		}
	}
	if given == nil {
		return ""
	}
	return " WHERE " + strings.Join(given, " AND ")
}
