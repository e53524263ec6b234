package mysql

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

func (s *Server) logStatus() (Row, error) {
	statement := "SHOW MASTER STATUS"
	if s.mysqlAtLeast(8, 2, 0) {
		statement = "SHOW BINARY LOG STATUS"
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

// File is an entry of the binary log's index.
type File struct {
	Name string
	// Size is 0 when the file is not on the server's disk.
	Size uint64
}

// Files returns the binary log's index, oldest first. See CheckIndex before trusting it.
func (s *Server) Files() ([]File, error) {
	rows, err := s.Query("SHOW BINARY LOGS")
	if err != nil {
		return nil, err
	}
	files := make([]File, len(rows))
	for i, row := range rows {
		files[i].Name = row["Log_name"]
		if files[i].Size, err = strconv.ParseUint(row["File_size"], 10, 64); err != nil {
			return nil, fmt.Errorf("MySQL at %s: the size of %s: %w", s.Address, files[i].Name, err)
		}
	}
	return files, nil
}

// Executed returns the GTIDs that the server has committed, purged ones included.
// For MariaDB that is the last one from each server in each domain.
func (s *Server) Executed() (string, error) {
	variable := "gtid_executed"
	if s.MariaDB() {
		variable = "gtid_binlog_state"
	}
	row, err := s.queryRow("SELECT @@global." + variable + " AS gtids")
	return strings.ReplaceAll(row["gtids"], "\n", ""), err
}

// Purged returns the GTIDs that the server has committed and does not have in its
// log. MariaDB keeps no such list.
func (s *Server) Purged() (string, error) {
	if s.MariaDB() {
		return "", nil
	}
	row, err := s.queryRow("SELECT @@global.gtid_purged AS gtids")
	return row["gtids"], err
}

// Retention returns how long the server now keeps a file after closing it. Zero
// means for ever, or that the account may not ask.
func (s *Server) Retention() (time.Duration, error) {
	if s.Managed() != "" {
		kept, err := s.managedRetention()
		if isUnavailable(err) {
			return 0, nil
		}
		return kept, err
	}
	values, err := s.globals("binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge")
	if err != nil || values["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0, err
	}
	// Each version lacks some of the variables, which then count as 0.
	seconds, _ := strconv.ParseFloat(values["binlog_expire_logs_seconds"], 64)
	days, _ := strconv.ParseFloat(values["expire_logs_days"], 64)
	return time.Duration(cmp.Or(seconds, days*24*60*60)) * time.Second, nil
}
