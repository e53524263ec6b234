package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// Table is a table as the server had it at one moment. It is immutable, and
// Readers can share it.
type Table struct {
	*change.Table
	// KeyOrder stands for all that decides the order of keys, and for the form of
	// a range's bounds. A range is valid only while it stays the same.
	KeyOrder      string
	EstimatedRows uint64

	columns []column
	key     key
	// ordered says that the key's index gives rows in the order of their whole values.
	ordered bool
	// hasViews says that a transaction sees the table as it was at one moment.
	hasViews bool
	rowBytes int
	// selection lists the columns, and from is the FROM clause.
	selection, from string
}

// Describe returns a table as it is now, or ErrNoTable.
func (r *Reader) Describe(shard, logical change.Name) (*Table, error) {
	if err := r.run("START TRANSACTION"); err != nil {
		return nil, failed(shard, err)
	}
	t, err := r.describe(shard, logical)
	if err = cmp.Or(err, r.run("ROLLBACK")); err != nil {
		return nil, failed(shard, err)
	}
	return t, nil
}

// lock keeps DDL off a table until the transaction ends.
func (r *Reader) lock(shard change.Name) error {
	return r.run("SELECT 1 FROM " + mysql.QuoteTable(shard) + " LIMIT 0")
}

func (r *Reader) describe(shard, logical change.Name) (*Table, error) {
	if err := r.lock(shard); err != nil {
		return nil, err
	}
	status, err := r.server.TableStatus(shard)
	if err != nil {
		return nil, err
	}
	if status == nil {
		return nil, ErrNoTable
	}
	defined, err := catalog.ReadTable(r.server, shard)
	if err != nil {
		return nil, err
	}
	t := &Table{EstimatedRows: status.Rows, rowBytes: int(status.RowBytes), hasViews: status.Engine == "InnoDB", from: " FROM " + mysql.QuoteTable(shard)}
	columns := (*rows.Known)(defined).Published(r.server.MariaDB())
	if t.Table, err = change.NewTable(change.Definition{Name: logical, Shard: shard, Columns: columns, Key: defined.Key}); err != nil {
		return nil, err
	}
	if status.Versioned {
		t.from += " FOR SYSTEM_TIME ALL"
	}
	if err := r.describeColumns(t); err != nil || len(t.Key) == 0 {
		return t, err
	}
	return t, r.describeKey(t)
}

func (r *Reader) describeColumns(t *Table) error {
	shown, err := r.server.Query("SHOW FULL COLUMNS FROM " + mysql.QuoteTable(t.Shard))
	if err != nil {
		return err
	}
	byName := make(map[string]mysql.Row, len(shown))
	for _, row := range shown {
		byName[row["Field"]] = row
	}
	t.columns = make([]column, len(t.Columns))
	expressions := make([]string, len(t.Columns))
	for i, defined := range t.Columns {
		if t.columns[i], err = newColumn(defined, byName[defined.Name]); err != nil {
			return err
		}
		expressions[i] = t.columns[i].expression(r.server.MariaDB())
	}
	t.selection = strings.Join(expressions, ", ")
	return nil
}

func (r *Reader) describeKey(t *Table) error {
	shown, err := r.server.Query("SHOW INDEX FROM " + mysql.QuoteTable(t.Shard))
	if err != nil {
		return err
	}
	index := keyIndex(t, shown)
	if index == nil {
		return errors.New("the server shows no index for the table's key")
	}
	t.from += " FORCE INDEX (" + mysql.QuoteName(index[0]["Key_name"]) + ")"
	t.ordered = index[0]["Index_type"] != "HASH"
	order := []any{boundFormat}
	for i, at := range t.Key {
		p := part{column: &t.columns[at], at: at, mariaDB: r.server.MariaDB()}
		if i < len(index) {
			p.descending = index[i]["Collation"] == "D"
			p.prefix, _ = strconv.Atoi(index[i]["Sub_part"]) // NULL for the whole column
		}
		t.key, t.ordered = append(t.key, p), t.ordered && p.prefix == 0
		order = append(order, p.Name, p.SQLType(), p.collation, p.descending, p.prefix)
	}
	signature, err := json.Marshal(append(order, t.ordered))
	t.KeyOrder = fmt.Sprintf("%016x", xxh3.Hash(signature))
	return err
}

// keyIndex returns the parts of the first unique index that is on the key's columns.
// MariaDB does not show the part that system versioning adds.
func keyIndex(t *Table, shown []mysql.Row) []mysql.Row {
	for len(shown) > 0 {
		size := 1
		for size < len(shown) && shown[size]["Key_name"] == shown[0]["Key_name"] {
			size++
		}
		index := shown[:size]
		isPart := func(row mysql.Row, at int) bool { return row["Column_name"] == t.Columns[at].Name }
		hidesEnd := size == len(t.Key)-1 && t.Columns[t.Key[size]].Name == "row_end"
		if index[0]["Non_unique"] == "0" && (size == len(t.Key) || hidesEnd) && slices.EqualFunc(index, t.Key[:size], isPart) {
			return index
		}
		shown = shown[size:]
	}
	return nil
}
