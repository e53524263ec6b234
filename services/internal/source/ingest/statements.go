package ingest

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// logged is the statement of a query event.
type logged struct {
	statement.Statement
	thread uint32
	ddl    catalog.DDL
	// formers has its tables as they were before it, if there are column rules.
	formers map[change.Name]protect.Former
}

// read classifies a query event, and returns nil for any other. The result is
// valid until the next call.
func (s *sequencer) read(e *binlog.Event) (*logged, error) {
	if e.Type != binlog.QueryEvent && e.Type != binlog.ExecuteLoadEvent {
		return nil, nil
	}
	return &s.logged, s.logged.parse(e, s.dialect.MariaDB, s.lowerNames)
}

func (l *logged) parse(e *binlog.Event, mariaDB, lowerNames bool) error {
	var query binlog.Query
	if err := query.Parse(e); err != nil {
		return damaged(err)
	}
	if l.thread = query.Thread; string(query.SQL) == "BEGIN" {
		l.Kind, l.Renames = statement.Begin, nil
		return nil
	}
	sql, session, err := query.Text()
	if err != nil {
		return damaged(err)
	}
	l.ddl = catalog.DDL{SQL: sql, Database: string(query.Database), Session: session}
	mode := session.SQLMode
	if mariaDB {
		mode |= statement.MariaDB
	}
	l.Statement = statement.Classify(sql, l.ddl.Database, mode)
	if lowerNames {
		for i, name := range l.Names {
			l.Names[i] = lowered(name)
		}
		for i, r := range l.Renames {
			l.Renames[i] = statement.Rename{From: lowered(r.From), To: lowered(r.To)}
		}
	}
	return nil
}

func lowered(n change.Name) change.Name {
	return change.Name{Database: strings.ToLower(n.Database), Table: strings.ToLower(n.Table)}
}

// mayDefine reports whether the catalogue has to see the statement.
func (l *logged) mayDefine() bool {
	switch l.Kind {
	case statement.DDL, statement.Unlogged, statement.Unknown, statement.Foreign, statement.Ignored:
		return len(l.ddl.SQL) > 0
	default:
		return false
	}
}
