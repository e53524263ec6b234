package mysql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Check returns all that keeps the selected tables from being captured, and the
// names of those tables. An error means that the server stopped answering.
func (s *Server) Check(filter change.Filter) (run.Findings, []change.Name, error) {
	var found run.Findings
	if strings.Contains(s.Version(), "MariaDB") || !s.atLeast(8, 0, 26) {
		found.Fail("capture from MySQL 8.0.26 or later", "the server's version is %s", s.Version())
		return found, nil, nil
	}
	s.checkSettings(&found)
	tables, err := s.Tables()
	if err != nil {
		return nil, nil, err
	}
	for _, pattern := range filter.Include {
		if !slices.ContainsFunc(tables, pattern.Match) {
			found.Warn("check its spelling and case, unless the tables are still to be created", "the pattern %q matches no table", pattern)
		}
	}
	tables = slices.DeleteFunc(tables, func(n change.Name) bool { return !filter.Match(n) })
	granted, err := s.checkGrants(&found)
	if err == nil && granted["REPLICATION CLIENT"] && s.variables["log_bin"] == "ON" {
		err = s.checkLog(&found, tables)
	}
	return found, tables, err
}

func (s *Server) checkSettings(found *run.Findings) {
	if s.variables["log_bin"] != "ON" {
		found.Fail("remove skip-log-bin from my.cnf and restart MySQL", "log_bin is OFF and must be ON")
	}
	for _, needed := range [][2]string{
		{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}, {"binlog_row_value_options", ""},
	} {
		if name, want := needed[0], needed[1]; s.variables[name] != want {
			found.Fail(fmt.Sprintf("SET PERSIST %s = '%s';", name, want), "%s is '%s' and must be '%s'", name, s.variables[name], want)
		}
	}
	if s.variables["sync_binlog"] != "1" {
		found.Warn("SET PERSIST sync_binlog = 1;",
			"sync_binlog is %s, so a crash of MySQL's host can undo changes that were already published", s.variables["sync_binlog"])
	}
	seconds, _ := strconv.Atoi(s.variables["binlog_expire_logs_seconds"])
	if kept := time.Duration(seconds) * time.Second; kept > 0 && kept < 24*time.Hour {
		found.Warn("SET PERSIST binlog_expire_logs_seconds = 604800;", "binary logs expire after %s, so capture cannot be away for longer", kept)
	}
}

func (s *Server) checkGrants(found *run.Findings) (map[string]bool, error) {
	// Without FOR, this includes the privileges of active roles.
	grants, err := s.Query("SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	granted, account := map[string]bool{}, ""
	for _, row := range grants {
		for _, line := range row {
			if privileges, to, global := strings.Cut(strings.TrimPrefix(line, "GRANT "), " ON *.* TO "); global {
				account = strings.TrimSuffix(to, " WITH GRANT OPTION")
				for privilege := range strings.SplitSeq(privileges, ",") {
					granted[strings.TrimSpace(privilege)] = true
				}
			}
		}
	}
	for _, needed := range []string{"REPLICATION SLAVE", "REPLICATION CLIENT"} {
		if granted[needed] = granted[needed] || granted["ALL PRIVILEGES"]; !granted[needed] {
			found.Fail(fmt.Sprintf("GRANT %s ON *.* TO %s;", needed, account), "the account lacks %s", needed)
		}
	}
	if !granted["SELECT"] && !granted["ALL PRIVILEGES"] {
		found.Warn(fmt.Sprintf("GRANT SELECT ON *.* TO %s;", account),
			"the account lacks SELECT on *.*, so foreign keys that cascade in tables it cannot read go unnoticed")
	}
	return granted, nil
}

func (s *Server) checkLog(found *run.Findings, tables []change.Name) error {
	files, err := s.Files()
	if err != nil {
		return err
	}
	for i := 1; i < len(files); i++ {
		if !(Position{File: files[i-1]}).Before(Position{File: files[i]}) {
			found.Fail("stop MySQL, remove the stale lines from the binary log's index file, and start it again",
				"the binary log's index lists %s after %s: file numbers were reused, and reading would skip changes", files[i], files[i-1])
			break
		}
	}
	status, err := s.logStatus()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(tables, func(n change.Name) bool {
		return dropsDatabase(status["Binlog_Do_DB"], status["Binlog_Ignore_DB"], n)
	}); i >= 0 {
		found.Fail("remove binlog-do-db and binlog-ignore-db from my.cnf and restart MySQL, or exclude the database",
			"the server does not log changes to %s", tables[i])
	}
	return s.checkReplica(found, tables)
}
