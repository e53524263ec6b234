package ingest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

const (
	// shapesPeriod has all shapes sent again, as old ledger entries expire.
	shapesPeriod = time.Hour
	// maxShapeBytes bounds the columns spelled out in one batch.
	maxShapeBytes = 256 << 10
)

// describeTables gives a batch what has been learned about tables since the last.
func (s *sequencer) describeTables(b *Batch) {
	d := &s.tables.definitions
	b.ColumnRules = s.tables.policy.Save()
	if saved, whole := s.tables.saveCatalog(); whole {
		b.Catalog = saved
	} else {
		b.CatalogChanges = saved
	}
	if s.shapesLost && !s.tables.incomplete {
		s.shapesLost, s.shapesSent = false, time.Time{}
	}
	if b.AllShapes = s.now.Sub(s.shapesSent) >= shapesPeriod; b.AllShapes {
		s.shapesSent = s.now
		for name := range d.catalog.Tables() {
			d.note([]change.Name{name})
		}
	}
	if len(d.changed) > 0 {
		b.Shapes, d.changed = shapesOf(d.catalog, slices.SortedFunc(maps.Keys(d.changed), change.Name.Compare), s.filter, s.tables.policy), nil
	}
}

func shapesOf(c *catalog.Catalog, names []change.Name, filter change.Filter, policy *protect.Policy) (shapes []*tidemarkv1.Shape) {
	byDigest, room := map[uint64]*tidemarkv1.Shape{}, maxShapeBytes
	for _, name := range names {
		if name.Table == "" || !filter.Match(name) {
			continue
		}
		shape, size := new(tidemarkv1.Shape), 0
		if t, err := c.Table(name); err == nil {
			shape.Columns = spellColumns(t, policy.For(name))
			text := strings.Join(shape.Columns, "\x00")
			shape.Digest, size = xxh3.HashString(text)|1, len(text)
		}
		if byDigest[shape.Digest] == nil {
			if room -= size; room < 0 {
				shape.Columns = nil
			}
			byDigest[shape.Digest], shapes = shape, append(shapes, shape)
		}
		shape = byDigest[shape.Digest]
		shape.Shards = append(shape.Shards, &tidemarkv1.TableName{Database: name.Database, Table: name.Table})
	}
	return shapes
}

// spellColumns leaves out what consumers do not see: character sets, and the types of protected columns.
func spellColumns(t *catalog.Table, rules protect.TableRules) []string {
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		if columns[i] = c.Name + " " + cmp.Or(string(rules.Of(c.Name)), c.SQLType()); !c.Nullable {
			columns[i] += " not null"
		}
		if slices.Contains(t.Key, i) {
			columns[i] += " key"
		}
	}
	return columns
}
