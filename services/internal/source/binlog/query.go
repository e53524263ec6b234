package binlog

import (
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// Query is a logged statement. Its slices are part of the event.
type Query struct {
	Thread   uint32
	Database []byte
	// SQL is in the character set of the client that sent it.
	SQL    []byte
	status []byte
}

// Parse reads a query event, or the event of a LOAD DATA statement.
func (q *Query) Parse(e *Event) error {
	const loadFieldsSize = 13
	c := cursor{rest: e.Body}
	q.Thread = uint32(c.fixed(4))
	c.bytes(4) // how long it ran
	databaseSize := c.fixed(1)
	c.bytes(2) // its error code
	statusSize := c.fixed(2)
	if e.Type == ExecuteLoadEvent {
		c.bytes(loadFieldsSize)
	}
	q.status = c.bytes(statusSize)
	q.Database = c.bytes(databaseSize)
	c.bytes(1)
	q.SQL = c.rest
	return c.err()
}

// Text returns the statement in UTF-8, and the sql_mode that it ran under.
func (q *Query) Text() (sql []byte, sqlMode uint64, err error) {
	const flags, mode, autoIncrement, charsets, catalog = 0, 1, 3, 4, 6
	const utf8mb4, binary = 45, 63
	collation := uint64(utf8mb4)
	// The server writes these first; what follows them is not needed.
	for c := (cursor{rest: q.status}); len(c.rest) > 0; {
		switch c.fixed(1) {
		case flags, autoIncrement:
			c.bytes(4)
		case mode:
			sqlMode = c.fixed(8)
		case catalog:
			c.bytes(c.fixed(1))
		case charsets:
			if client := c.fixed(2); client != binary {
				collation = client
			}
			c.rest = nil
		default:
			c.rest = nil
		}
	}
	set, ok := charset.ByCollation(collation)
	if !ok {
		return nil, 0, fmt.Errorf("a statement is in the unknown collation %d", collation)
	}
	sql, _ = set.AppendUTF8(nil, q.SQL)
	return sql, sqlMode, nil
}
