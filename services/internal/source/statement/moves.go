package statement

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// Moves is where a statement takes the values of columns.
type Moves struct {
	// Table is the one that is created or altered. Its columns are renamed and
	// dropped all at once, and before it is renamed itself.
	Table          change.Name
	RenamedColumns []ColumnRename
	DroppedColumns []string
	// FromQuery says that Table is filled by a query.
	FromQuery bool
	// Copies are the tables that take the columns or the rows of another, which stays.
	Copies  []Rename
	Renames []Rename
	// Dropped has tables, and databases with an empty Table.
	Dropped []change.Name
}

// ColumnRename is one change of a column's name.
type ColumnRename struct{ From, To string }

// MovesOf looks only for a few reserved words, so that it also serves for DDL
// which the catalogue cannot parse.
func MovesOf(sql []byte, defaultDatabase string, sqlMode uint64) Moves {
	s, head := Dissect(sql, defaultDatabase, sqlMode)
	if len(s.Names) == 0 {
		return Moves{}
	}
	m, l := Moves{Renames: s.Renames}, head.Rest
	switch head.Action {
	case DropTables, DropDatabase:
		m.Dropped = s.Names
	case CreateTable:
		m.Table, m.FromQuery = s.Names[0], s.Kind == Unlogged || s.OpensTransaction
		if l.Accept("LIKE") || l.AcceptPhrase("(", "LIKE") {
			database, table, _ := l.QualifiedName(defaultDatabase)
			m.Copies = []Rename{{change.Name{Database: database, Table: table}, m.Table}}
		}
	case AlterTable:
		m.Table = s.Names[0]
		m.readClauses(&l)
		if s.Renames == nil { // a partition is exchanged or converted
			for _, other := range s.Names[1:] {
				m.Copies = append(m.Copies, Rename{m.Table, other}, Rename{other, m.Table})
			}
		}
	default:
	}
	return m
}

func (m *Moves) readClauses(l *lex.Lexer) {
	for l.Kind != lex.EndOfText {
		switch {
		case l.Accept("CHANGE"), l.AcceptPhrase("RENAME", "COLUMN"):
			from := columnName(l)
			l.Accept("TO")
			m.RenamedColumns = append(m.RenamedColumns, ColumnRename{from, columnName(l)})
		case l.Accept("DROP"):
			if !l.Is("INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "DEFAULT") {
				m.DroppedColumns = append(m.DroppedColumns, columnName(l))
			}
		default:
			l.Step()
		}
	}
}

// columnName allows for MariaDB, where a table's name may come before it.
func columnName(l *lex.Lexer) string {
	l.Accept("COLUMN")
	l.AcceptPhrase("IF", "EXISTS")
	l.Accept(".")
	name, _ := l.Identifier()
	for l.Accept(".") {
		name, _ = l.Identifier()
	}
	return name
}
