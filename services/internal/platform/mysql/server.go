package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Server is a connection together with the server's settings when it was made.
type Server struct {
	*Conn
	variables map[string]string
}

// Describe reads the server's settings.
func Describe(c *Conn) (*Server, error) {
	variables, err := c.globals("version", "server_uuid", "server_id", "basedir", "datadir", "aurora_version", "innodb_read_only",
		"log_bin", "log_replica_updates", "log_slave_updates", "gtid_mode", "sync_binlog", "lower_case_table_names", "wsrep_on",
		"binlog_format", "binlog_row_image", "binlog_row_metadata", "binlog_row_value_options")
	if err != nil {
		return nil, err
	}
	c.mariaDB = strings.Contains(variables["version"], "MariaDB") // a proxy greets with a version of its own
	return &Server{Conn: c, variables: variables}, nil
}

// globals reads those of the named variables that the server has.
func (c *Conn) globals(names ...string) (map[string]string, error) {
	return c.variablesOf("GLOBAL", names)
}

func (c *Conn) variablesOf(scope string, names []string) (map[string]string, error) {
	rows, err := c.Query("SHOW " + scope + " VARIABLES WHERE Variable_name IN ('" + strings.Join(names, "', '") + "')")
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[row["Variable_name"]] = row["Value"]
	}
	return values, err
}

// ID returns the server's identity. MariaDB has only server_id, which is unique
// among servers that replicate from each other, but 1 on every other stock server.
func (s *Server) ID() string {
	if s.MariaDB() {
		return "mariadb-" + s.variables["server_id"]
	}
	return s.variables["server_uuid"]
}

// ServerID returns the number that marks the events which began on this server.
func (s *Server) ServerID() uint32 {
	id, _ := strconv.ParseUint(s.variables["server_id"], 10, 32) // every server has one
	return uint32(id)
}

// Version returns the server's version.
func (s *Server) Version() string { return s.variables["version"] }

// HasGTIDs reports whether every new transaction gets a GTID.
func (s *Server) HasGTIDs() bool { return s.MariaDB() || s.variables["gtid_mode"] == "ON" }

// FullMetadata reports whether table maps now carry the columns' names.
func (s *Server) FullMetadata() bool { return s.variables["binlog_row_metadata"] == "FULL" }

// FoldsCase reports whether names that differ in case name the same table.
func (s *Server) FoldsCase() bool { return s.variables["lower_case_table_names"] != "0" }

// LowersNames reports whether names are stored in lower case, however written.
func (s *Server) LowersNames() bool { return s.variables["lower_case_table_names"] == "1" }

func (s *Server) atLeast(major, minor, patch int) bool {
	var a, b, c int
	_, _ = fmt.Sscanf(s.Version(), "%d.%d.%d", &a, &b, &c) // an unreadable version counts as old
	return slices.Compare([]int{a, b, c}, []int{major, minor, patch}) >= 0
}

// mysqlAtLeast is false for MariaDB, whose numbers mean something else.
func (s *Server) mysqlAtLeast(major, minor, patch int) bool {
	return !s.MariaDB() && s.atLeast(major, minor, patch)
}

// Clock returns the server's time.
func (s *Server) Clock() (change.Micros, error) {
	// UTC arithmetic: UNIX_TIMESTAMP(NOW()) is ambiguous when the clocks go back.
	row, err := s.queryRow("SELECT CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) AS CHAR) AS now")
	if err != nil {
		return 0, err
	}
	now, err := strconv.ParseInt(row["now"], 10, 64)
	return change.Micros(now), err
}

// The values of TABLE_TYPE under which MariaDB lists tables that log rows too.
const (
	systemVersioned = "SYSTEM VERSIONED"
	sequence        = "SEQUENCE"
)

// Tables returns, in order, the tables that the account can see and that can log rows.
func (s *Server) Tables() ([]change.Name, error) {
	types, err := s.tableTypes()
	return sortedNames(types), err
}

func (s *Server) tableTypes() (map[change.Name]string, error) {
	rows, err := s.Query(`SELECT TABLE_SCHEMA AS d, TABLE_NAME AS t, TABLE_TYPE AS kind FROM information_schema.TABLES
		WHERE TABLE_TYPE IN ('BASE TABLE', '` + systemVersioned + "', '" + sequence + "')")
	types := make(map[change.Name]string, len(rows))
	for _, row := range rows {
		types[change.Name{Database: row["d"], Table: row["t"]}] = row["kind"]
	}
	return types, err
}

func sortedNames(types map[change.Name]string) []change.Name {
	return slices.SortedFunc(maps.Keys(types), change.Name.Compare)
}
