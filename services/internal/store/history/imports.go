package history

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Import is a row of the imports table, whose migration explains the fields.
type Import struct {
	Source                   string
	Epoch                    uint64
	Identity, File           string
	ServerID                 uint32
	Include, Exclude, Shards []string
	ColumnRules              []string
	Position, GSN, Changes   uint64
	GTIDs                    string
	FirstTime, LastTime      time.Time
	WholeSize                int64
	Writing                  bool

	revision uint64
}

const importColumns = "source, epoch, identity, file, server_id, include, exclude, shards, column_rules, position, gsn, changes, gtids, " +
	"first_time, last_time, whole_size, writing, revision"

func (i *Import) fields() []any {
	return []any{
		&i.Source, &i.Epoch, &i.Identity, &i.File, &i.ServerID, &i.Include, &i.Exclude, &i.Shards, &i.ColumnRules, &i.Position, &i.GSN, &i.Changes, &i.GTIDs,
		&i.FirstTime, &i.LastTime, &i.WholeSize, &i.Writing, &i.revision,
	}
}

// Range returns the changes that the record accounts for.
func (i *Import) Range() Range { return Range{Source: i.Source, Epoch: i.Epoch, First: 1, Last: i.GSN} }

// Imports returns the files imported under a source name.
func (s *Store) Imports(ctx context.Context, source string) (imports []Import, err error) {
	var i Import
	err = clickhouse.Each(ctx, s.conn, i.fields(), func() error {
		imports = append(imports, i)
		return nil
	}, "SELECT "+importColumns+" FROM "+s.table("imports")+" WHERE source = ?", source)
	if err != nil {
		return nil, fmt.Errorf("read %s.imports: %w", s.cfg.Database, err)
	}
	return imports, nil
}

// SaveImport replaces a file's record.
func (s *Store) SaveImport(ctx context.Context, i *Import) error {
	i.revision++
	return s.insertRows(ctx, "imports_rows", importColumns, [][]any{i.fields()})
}

// ProtectedDefinitions returns those that have a hashed, masked or dropped column.
func (s *Store) ProtectedDefinitions(ctx context.Context) (tables []*change.Table, err error) {
	var stored string
	err = clickhouse.Each(ctx, s.conn, []any{&stored}, func() error {
		table, err := change.ParseTable([]byte(stored))
		tables = append(tables, table)
		return err
	}, "SELECT definition FROM "+s.table("definitions")+` WHERE multiSearchAny(definition, ['"protection":', '"dropped":']) ORDER BY version`)
	if err != nil {
		return nil, fmt.Errorf("read %s.definitions: %w", s.cfg.Database, err)
	}
	return tables, nil
}

// ImportedColumnRules returns those of all imports.
func (s *Store) ImportedColumnRules(ctx context.Context) (rules []string, err error) {
	if err = s.conn.QueryRow(ctx, "SELECT arraySort(groupUniqArrayArray(column_rules)) FROM "+s.table("imports")).Scan(&rules); err != nil {
		return nil, fmt.Errorf("read %s.imports: %w", s.cfg.Database, err)
	}
	return rules, nil
}

// IsLive reports whether history has changes of a source that no import wrote.
func (s *Store) IsLive(ctx context.Context, source string) (live bool, err error) {
	err = s.conn.QueryRow(ctx, "SELECT toBool(count()) FROM (SELECT 1 FROM "+s.table("history_rows")+
		" WHERE source = ? AND epoch NOT IN (SELECT epoch FROM "+s.table("imports_rows")+" WHERE source = ?) LIMIT 1)", source, source).Scan(&live)
	if err != nil {
		return false, fmt.Errorf("look for the source %s in history: %w", source, err)
	}
	return live, nil
}

// Extent is what history holds of a range.
type Extent struct {
	Changes             uint64
	FirstTime, LastTime time.Time
}

// Extent counts what users see of a range.
func (s *Store) Extent(ctx context.Context, r Range) (e Extent, err error) {
	err = s.scan(ctx, r, "count(), min(time), max(time)", "", []any{&e.Changes, &e.FirstTime, &e.LastTime}, func() {})
	return e, err
}

// Landmark ties a gsn to a place in the log.
type Landmark struct {
	GSN, Position uint64
	Row           uint32
	Op            change.Op
}

// LandmarkOf returns a change's landmark.
func LandmarkOf(c *change.Change) Landmark {
	return Landmark{GSN: c.GSN, Position: c.Origin.Position, Row: c.Origin.Row, Op: c.Op}
}

// LastLandmark returns that of the last change held of a range, or zero.
func (s *Store) LastLandmark(ctx context.Context, r Range) (l Landmark, err error) {
	err = s.scan(ctx, r, "gsn, position, row, toUInt8(op)", " ORDER BY gsn DESC LIMIT 1", []any{&l.GSN, &l.Position, &l.Row, (*uint8)(&l.Op)}, func() {})
	return l, err
}

// DeleteAfter removes the changes that follow a range in its epoch.
func (s *Store) DeleteAfter(ctx context.Context, r Range) error {
	r.First, r.Last = r.Last+1, math.MaxUint64
	// A deletion touches every part, and so is worth avoiding.
	if e, err := s.Extent(ctx, r); err != nil || e.Changes == 0 {
		return err
	}
	s.resumeMerges() // a deletion would wait for them
	if err := s.conn.Exec(ctx, "DELETE FROM "+s.table("history_rows")+r.where()); err != nil {
		return fmt.Errorf("remove the rows of an unfinished import from history: %w", err)
	}
	return nil
}
