package mysql

import (
	"errors"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Columns returns the names of those that the account can see, by table. Views have none.
func (s *Server) Columns() (map[change.Name][]string, error) {
	tables, err := s.Tables()
	if err != nil {
		return nil, err
	}
	rows, err := s.Query(`SELECT TABLE_SCHEMA AS d, TABLE_NAME AS t, COLUMN_NAME AS c FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')`)
	columns := make(map[change.Name][]string, len(tables))
	for _, name := range tables {
		columns[name] = nil
	}
	for _, row := range rows {
		name := change.Name{Database: row["d"], Table: row["t"]}
		if earlier, isTable := columns[name]; isTable {
			columns[name] = append(earlier, row["c"])
		}
	}
	return columns, err
}

// ColumnName names a column of a table.
type ColumnName struct {
	Table  change.Name
	Column string
}

// References returns each column of a foreign key with the one that it refers to.
func (s *Server) References() ([][2]ColumnName, error) {
	rows, err := s.Query(`SELECT TABLE_SCHEMA AS d, TABLE_NAME AS t, COLUMN_NAME AS c, REFERENCED_TABLE_SCHEMA AS pd, REFERENCED_TABLE_NAME AS pt,
		REFERENCED_COLUMN_NAME AS pc FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL ORDER BY 1, 2, 3`)
	pairs := make([][2]ColumnName, len(rows))
	for i, row := range rows {
		pairs[i] = [2]ColumnName{{change.Name{Database: row["d"], Table: row["t"]}, row["c"]}, {change.Name{Database: row["pd"], Table: row["pt"]}, row["pc"]}}
	}
	return pairs, err
}

type discreetError struct {
	error
	text string
}

func (e discreetError) Error() string { return e.text }
func (e discreetError) Unwrap() error { return e.error }

// WithoutValues leaves only the number of a server's error, whose message may quote a row or a statement.
func WithoutValues(err error) error {
	refusal, ok := errors.AsType[*gomysql.MyError](err)
	if !ok || refusal.Message == "" || isDenied(err) || refusal.Code == gomysql.ER_LOCK_WAIT_TIMEOUT {
		return err
	}
	return discreetError{err, strings.ReplaceAll(err.Error(), refusal.Message, "the message is left out, as the table has protected columns")}
}
