package ingest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// maxLaterBytes bounds the DDL that is remembered between here and the log's end.
const maxLaterBytes = 64 << 20

// definitions is the catalogue, and the means to fill its holes. A definition
// from another time is used only after undoing the DDL logged in between.
type definitions struct {
	catalog *catalog.Catalog
	dialect catalog.Dialect
	logs    *logs
	// wanted picks the tables worth reading from the server.
	wanted func(change.Name) bool
	// atEnd reads the definitions at the end of the copies, where there is no server.
	atEnd func() (*catalog.Catalog, error)

	// later is the DDL from some earlier place up to scanned.
	later      []laterDDL
	laterBytes int
	scanned    binlog.Place

	// changed collects the tables whose definitions did.
	changed map[change.Name]bool
}

type laterDDL struct {
	catalog.DDL
	// renames are in lower case.
	renames []statement.Rename
	gtid    binlog.GTID
	end     binlog.Place
	live    bool
}

// isUnknown reports whether the catalogue knows neither a table's definition nor that it is absent.
func isUnknown(c *catalog.Catalog, name change.Name) bool {
	_, err := c.Table(name)
	return err != nil && !errors.Is(err, catalog.ErrAbsent)
}

func (d *definitions) note(names []change.Name) {
	if d.changed == nil {
		d.changed = map[change.Name]bool{}
	}
	for _, name := range names {
		d.changed[name] = true
	}
}

// reset forgets everything, after a hole in the log that may have held DDL.
func (d *definitions) reset() {
	for name := range d.catalog.Tables() {
		d.note([]change.Name{name})
	}
	d.catalog, d.later, d.laterBytes, d.scanned = catalog.New(d.dialect), nil, 0, binlog.Place{}
}

// take believes an operator's schema.
func (d *definitions) take(given *catalog.Catalog) { d.note(d.catalog.Override(given)) }

// fill adds the definitions that can be proved to hold at a place. The
// transactions in ahead come later in the log, but the catalogue has had them.
func (d *definitions) fill(at binlog.Place, ahead *binlog.GTIDSet) error {
	if d.logs.connect == nil && d.atEnd == nil {
		return nil
	}
	// DDL that runs during the reading leaves its tables in doubt.
	const attempts = 3
	for range attempts {
		found, before, after, err := d.readLatest(at)
		if err == nil {
			err = d.scanAhead(at, after)
		}
		if err != nil {
			return err
		}
		disturbed := false
		for _, ddl := range slices.Backward(d.later) {
			switch during := ddl.live && before.Before(ddl.end.Position); {
			case during || ahead.Has(ddl.gtid):
				found.Doubt(ddl.DDL)
				disturbed = disturbed || during
			default:
				found.Revert(ddl.DDL)
			}
		}
		if d.note(d.catalog.Adopt(found)); !disturbed {
			break
		}
	}
	return nil
}

// readLatest returns the newest definitions, and the log's end before and after reading them.
func (d *definitions) readLatest(at binlog.Place) (found *catalog.Catalog, before, after mysql.Position, err error) {
	if d.logs.connect == nil {
		found, err = d.atEnd()
		return found, before, after, err
	}
	server, err := d.logs.connect(d.logs.ctx)
	if err != nil {
		return nil, before, after, err
	}
	defer server.Close()
	if before, err = server.End(); err == nil {
		err = d.scanAhead(at, before)
	}
	if err == nil { // the scan may have been long
		before, err = server.End()
	}
	if err != nil {
		return nil, before, after, err
	}
	if found, err = catalog.Read(server, d.dialect, d.lacking()); err != nil {
		return nil, before, after, err
	}
	after, err = server.End()
	return found, before, after, err
}

// lacking picks the server's tables that may be, or may once have been, a wanted
// one that the catalogue lacks.
func (d *definitions) lacking() func(change.Name) bool {
	renamed := d.renamedLater()
	return func(name change.Name) bool {
		_, err := d.catalog.Table(name)
		return renamed[lowered(name)] || err != nil && d.wanted(name)
	}
}

// renamedLater returns, in lower case, the names that the DDL in later gives to tables.
func (d *definitions) renamedLater() map[change.Name]bool {
	renamed := map[change.Name]bool{}
	for _, ddl := range d.later {
		for _, r := range ddl.renames {
			renamed[r.To] = true
		}
	}
	return renamed
}

// scanAhead leaves in later the DDL between two places.
func (d *definitions) scanAhead(from binlog.Place, end mysql.Position) error {
	if !d.logs.precedes(from, d.scanned) {
		d.later, d.laterBytes, d.scanned = nil, 0, from
	}
	for len(d.later) > 0 && !d.logs.precedes(from, d.later[0].end) {
		d.later, d.laterBytes = d.later[1:], d.laterBytes-len(d.later[0].SQL)
	}
	var st logged
	var commit binlog.Commit
	var inflater binlog.Inflater
	return d.logs.scan(d.scanned, end, func(e *binlog.Event, in log) error {
		examine := func(e *binlog.Event) error {
			if e.Type != binlog.QueryEvent {
				return nil
			}
			if err := st.parse(e, d.dialect.MariaDB, true); err != nil || !st.mayDefine() {
				return err
			}
			if d.laterBytes += len(st.ddl.SQL); d.laterBytes > maxLaterBytes {
				return unreadable("there is more than %d MiB of DDL between here and the end of the log", maxLaterBytes>>20)
			}
			d.later = append(d.later, laterDDL{st.ddl, st.Renames, commit.GTID, *in.Place(), in.Live()})
			return nil
		}
		var err error
		switch {
		case opensTransaction(e):
			err = commit.Parse(e)
		case e.Type == binlog.IncidentEvent:
			err = errors.New("the server logged an incident, and may have left out DDL")
		case e.Type == binlog.PayloadEvent:
			// DDL is compressed only as the first event, of a CREATE TABLE ... SELECT.
			if err = inflater.Each(e, func(inner *binlog.Event) error { return errors.Join(examine(inner), errEnough) }); errors.Is(err, errEnough) {
				err = nil
			}
		default:
			err = examine(e)
		}
		if err == nil {
			d.scanned = *in.Place()
		}
		return damaged(err)
	})
}

// givenSchema is a dump that an operator vouches for.
type givenSchema struct {
	catalog *catalog.Catalog
	hash    uint64
}

// readSchema returns nil if there is no path.
func readSchema(path string, dialect catalog.Dialect) (*givenSchema, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	defer file.Close()
	hash := fnv.New64a()
	given, err := catalog.ParseDump(io.TeeReader(file, hash), dialect, "")
	if err != nil {
		return nil, fmt.Errorf("the schema %s: %w", path, err)
	}
	return &givenSchema{given, hash.Sum64()}, nil
}
