package mysql

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// TableStatus is what the server says of a table apart from its definition.
type TableStatus struct {
	Engine string
	// Versioned marks MariaDB's system versioning.
	Versioned bool
	// Rows and RowBytes are estimates, which can be far out.
	Rows, RowBytes uint64
}

// TableStatus returns nil for a view, and for a table that is absent or hidden.
func (s *Server) TableStatus(name change.Name) (*TableStatus, error) {
	rows, err := s.Query(fmt.Sprintf(`SELECT TABLE_TYPE AS kind, ENGINE AS engine, TABLE_ROWS AS count, AVG_ROW_LENGTH AS size
		FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s AND TABLE_TYPE <> 'VIEW'`,
		quoteText(name.Database), quoteText(name.Table)))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	status := &TableStatus{Engine: rows[0]["engine"], Versioned: rows[0]["kind"] == systemVersioned}
	// Some engines give NULL, which counts as 0.
	status.Rows, _ = strconv.ParseUint(rows[0]["count"], 10, 64)
	status.RowBytes, _ = strconv.ParseUint(rows[0]["size"], 10, 64)
	return status, nil
}

// TablesThatLock returns, in order, the tables whose writers wait for their readers.
func (s *Server) TablesThatLock() ([]change.Name, error) {
	rows, err := s.Query(`SELECT TABLE_SCHEMA AS d, TABLE_NAME AS t FROM information_schema.TABLES
		WHERE ENGINE IN ('MyISAM', 'MRG_MYISAM', 'Aria', 'MEMORY', 'CSV') AND TABLE_TYPE <> 'SYSTEM VIEW'`)
	names := make([]change.Name, len(rows))
	for i, row := range rows {
		names[i] = change.Name{Database: row["d"], Table: row["t"]}
	}
	slices.SortFunc(names, change.Name.Compare)
	return names, err
}

// InUse reports whether some statement has a table open.
func (s *Server) InUse(name change.Name) (bool, error) {
	rows, err := s.Query("SHOW OPEN TABLES FROM " + QuoteName(name.Database) + " WHERE In_use > 0 AND `Table` = " + quoteText(name.Table))
	return len(rows) > 0, err
}
