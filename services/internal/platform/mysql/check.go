package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Check returns all that keeps the selected tables from being captured, and the
// names of those tables. An error means that the server stopped answering.
func (s *Server) Check(filter change.Filter) (run.Findings, []change.Name, error) {
	var found run.Findings
	if !s.checkKind(&found) {
		return found, nil, nil
	}
	s.checkSettings(&found)
	types, err := s.tableTypes()
	if err != nil {
		return nil, nil, err
	}
	tables := checkTables(&found, filter, types)
	granted, err := s.readGrants()
	if err != nil {
		return nil, nil, err
	}
	if !granted.hasGlobal("REPLICATION SLAVE") {
		granted.reportMissing(&found, "REPLICATION SLAVE")
	}
	s.checkSelect(&found, &granted, filter, tables)
	// Several privileges imply these two, so it is surer to try than to read the grants.
	needs := func(privilege string, err error) error {
		if isDenied(err) {
			granted.reportMissing(&found, privilege)
			return nil
		}
		return err
	}
	logPrivilege, channelPrivilege := s.monitorPrivileges()
	err = errors.Join(
		needs(logPrivilege, s.checkLog(&found, tables)),
		needs(channelPrivilege, s.checkReplica(&found, tables)),
		s.checkRetention(&found, granted.account))
	return found, tables, err
}

// checkKind reports whether some change of settings could make the server a source.
func (s *Server) checkKind(found *run.Findings) bool {
	switch {
	case !s.mysqlAtLeast(8, 0, 11) && !s.atLeast(10, 5, 2):
		found.Fail("capture from MySQL 8.0 or later, or MariaDB 10.5 or later", "the server's version is %s", s.Version())
	case s.isAuroraReader():
		found.Fail("use the cluster's writer endpoint", "the server is an Aurora reader, which has no binary log")
	default:
		return true
	}
	return false
}

func (s *Server) checkSettings(found *run.Findings) {
	if s.variables["log_bin"] != "ON" {
		found.Fail(s.enableLog(), "log_bin is OFF and must be ON")
	}
	if format := s.variables["binlog_format"]; format != "ROW" {
		found.Fail(s.setNow("binlog_format", "'ROW'"), "binlog_format is '%s' and must be 'ROW'", format)
	}
	if len(s.Addresses) > 1 && !s.HasGTIDs() {
		found.Fail("name one address, or "+s.enableGTIDs(),
			"the source has several addresses and gtid_mode is %s: only GTIDs say where to carry on in another server's log", s.variables["gtid_mode"])
	}
	if image := s.variables["binlog_row_image"]; image != "FULL" {
		found.Warn(s.setNow("binlog_row_image", "'FULL'"), "binlog_row_image is '%s', so some changes are published as partial rows", image)
	}
	if options := s.variables["binlog_row_value_options"]; options != "" && s.variables["binlog_row_image"] != "FULL" {
		found.Warn(s.setNow("binlog_row_value_options", "''"),
			"binlog_row_value_options is '%s' without full row images, so an edited JSON column's new value may be unknown", options)
	}
	if sync := s.variables["sync_binlog"]; sync != "1" {
		found.Warn(s.setNow("sync_binlog", "1"), "sync_binlog is %s, so a crash of the server's host can undo changes that were already published", sync)
	}
}

func (s *Server) checkRetention(found *run.Findings, account string) error {
	if s.Managed() != "" {
		return s.checkManagedRetention(found, account)
	}
	kept, err := s.Retention()
	warnOfShortRetention(found, kept, s.keepLogsAWeek())
	return err
}

func warnOfShortRetention(found *run.Findings, kept time.Duration, fix string) {
	if kept > 0 && kept < 24*time.Hour {
		found.Warn(fix, "binary logs expire after %s, so capture cannot be away for longer", kept)
	}
}

func (s *Server) checkLog(found *run.Findings, tables []change.Name) error {
	files, err := s.Files()
	if HasCode(err, gomysql.ER_NO_BINARY_LOGGING) {
		return nil // checkSettings has said so
	} else if err != nil {
		return err
	}
	*found = append(*found, CheckIndex(files)...)
	status, err := s.logStatus()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(tables, func(n change.Name) bool {
		return dropsDatabase(status["Binlog_Do_DB"], status["Binlog_Ignore_DB"], n)
	}); i >= 0 {
		found.Fail("remove binlog-do-db and binlog-ignore-db from the "+s.settingsPlace()+" and restart the server, or exclude the database",
			"the server does not log changes to %s", tables[i])
	}
	return nil
}

// Some lists the first few items, and counts the rest.
func Some[T any](items []T) string {
	const shown = 3
	var texts []string
	for _, item := range items[:min(shown, len(items))] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(texts, ", "), len(items)-shown)
	}
	return strings.Join(texts, ", ")
}
