package mysql

import (
	"fmt"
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
	rows, err := c.Query(`SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name IN
		('version', 'server_uuid', 'log_bin', 'log_replica_updates', 'gtid_mode', 'sync_binlog', 'lower_case_table_names')`)
	if err != nil {
		return nil, err
	}
	s := &Server{Conn: c, variables: map[string]string{}}
	for _, row := range rows {
		s.variables[row["Variable_name"]] = row["Value"]
	}
	return s, nil
}

// UUID returns the server's identity.
func (s *Server) UUID() string { return s.variables["server_uuid"] }

// Version returns the server's version.
func (s *Server) Version() string { return s.variables["version"] }

// FoldsCase reports whether names that differ in case name the same table.
func (s *Server) FoldsCase() bool { return s.variables["lower_case_table_names"] != "0" }

// LowersNames reports whether names are stored in lower case, however written.
func (s *Server) LowersNames() bool { return s.variables["lower_case_table_names"] == "1" }

func (s *Server) atLeast(major, minor, patch int) bool {
	var a, b, c int
	_, _ = fmt.Sscanf(s.Version(), "%d.%d.%d", &a, &b, &c) // an unreadable version counts as old
	return a*1e6+b*1e3+c >= major*1e6+minor*1e3+patch
}

// Position is a place in the binary log.
type Position struct {
	File   string
	Offset uint64
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// FileNumber returns the number that ends the file's name, which orders files
// where the name does not: 1000000 follows 999999.
func (p Position) FileNumber() uint64 {
	number, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 64)
	return number
}

// Before reports whether p comes earlier than other in one server's log.
func (p Position) Before(other Position) bool {
	if p.File == other.File {
		return p.Offset < other.Offset
	}
	return p.FileNumber() < other.FileNumber()
}

func (s *Server) logStatus() (Row, error) {
	statement := "SHOW BINARY LOG STATUS"
	if !s.atLeast(8, 2, 0) {
		statement = "SHOW MASTER STATUS"
	}
	rows, err := s.Query(statement)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("MySQL at %s has no binary log", s.Address)
	}
	return rows[0], nil
}

// End returns where the binary log ends.
func (s *Server) End() (Position, error) {
	status, err := s.logStatus()
	if err != nil {
		return Position{}, err
	}
	offset, err := strconv.ParseUint(status["Position"], 10, 64)
	return Position{status["File"], offset}, err
}

// Files returns the names in the binary log's index, oldest first.
func (s *Server) Files() ([]string, error) {
	rows, err := s.Query("SHOW BINARY LOGS")
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row["Log_name"]
	}
	return names, err
}

// Clock returns the server's time.
func (s *Server) Clock() (change.Micros, error) {
	// UTC arithmetic: UNIX_TIMESTAMP(NOW()) is ambiguous when the clocks go back.
	rows, err := s.Query("SELECT CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) AS CHAR) AS now")
	if err != nil {
		return 0, err
	}
	now, err := strconv.ParseInt(rows[0]["now"], 10, 64)
	return change.Micros(now), err
}

// IsPrimary reports whether commits begin on this server, so that its clock
// and its log's end together bound what is still to come.
func (s *Server) IsPrimary() (bool, error) {
	rows, err := s.Query("SELECT CAST(@@global.read_only AS CHAR) AS read_only")
	if err != nil || rows[0]["read_only"] != "0" {
		return false, err
	}
	channels, err := s.replicaChannels()
	return err == nil && len(channels) == 0, err
}

func (s *Server) replicaChannels() ([]Row, error) { return s.Query("SHOW REPLICA STATUS") }

// Tables returns the base tables that the account can see.
func (s *Server) Tables() ([]change.Name, error) {
	rows, err := s.Query("SELECT TABLE_SCHEMA AS d, TABLE_NAME AS t FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE' ORDER BY 1, 2")
	names := make([]change.Name, len(rows))
	for i, row := range rows {
		names[i] = change.Name{Database: row["d"], Table: row["t"]}
	}
	return names, err
}
