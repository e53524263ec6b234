package ingest

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// dataCost is the memory that a byte of row data takes, raw and encoded.
const dataCost = 2

func (s *sequencer) mapTable(e *binlog.Event) error {
	if s.seeking {
		return nil
	}
	id, description, err := binlog.TableMap(e)
	if err != nil {
		return damaged(err)
	}
	mapped, err := s.tables.lookup(description)
	if err != nil {
		return err
	}
	t := &s.txn
	if mapped.definition != nil {
		t.framing += e.Size
	}
	t.maps = append(t.maps, mappedTable{id, mapped})
	return nil
}

// mapped returns the table that the current statement gave an id.
func (t *openTransaction) mapped(id uint64) *table {
	for _, m := range slices.Backward(t.maps) {
		if m.id == id {
			return m.table
		}
	}
	return nil
}

func (s *sequencer) addRows(e *binlog.Event) error {
	t := &s.txn
	if s.seeking {
		t.xid = "" // its rows went unexamined
		return nil
	}
	var event binlog.Rows
	if err := event.Parse(e); err != nil {
		return damaged(err)
	}
	table := t.mapped(event.TableID)
	if event.EndsStatement {
		t.maps = t.maps[:0]
	}
	if len(event.Data) == 0 {
		return nil
	}
	if table == nil {
		return unreadable("rows name the table id %d, which no table map gave", event.TableID)
	}
	t.noteCascades(table, &event)
	switch {
	case table.definition == nil:
		return nil
	case event.Columns != table.plan.Logged:
		return unreadable("rows of %s have %d columns and its table map has %d", table.name, event.Columns, table.plan.Logged)
	case !event.Whole:
		return unreadable("a change to %s was logged in part, by a session whose binlog_row_image was not FULL or whose binlog_row_value_options was PARTIAL_JSON", table.name)
	case t.xid != "":
		return unreadable("an XA transaction changes %s, and this release cannot capture XA transactions", table.name)
	}
	// Splitting before more rows, not after, leaves the commit with the last of them.
	if s.batch.size.cost-t.mark.cost >= s.fullCost {
		if err := s.sendUnfinished(); err != nil {
			return err
		}
	}
	t.hasRows = true
	t.framing += e.Size - min(e.Size, uint64(len(event.Data)))
	reader, err := table.plan.Reader(event.Op, event.Before, event.After, event.PartialJSON)
	if err != nil {
		return damaged(err)
	}
	return s.numberRows(item{table: table, reader: reader, op: event.Op, offset: e.Offset}, event.Data)
}

func (s *sequencer) numberRows(it item, data []byte) error {
	changes := 0
	for rest := data; len(rest) > 0; {
		size, n, err := it.measure(rest)
		if err != nil {
			return unreadable("a row of %s cannot be decoded: %w", it.table.name, err)
		}
		if s.resumed != nil {
			if err := s.passPublished(uint64(n), rest[:size]); err != nil {
				return err
			}
			it.firstRow++
			data = rest[size:]
		} else {
			it.rows++
			changes += n
		}
		rest = rest[size:]
	}
	if changes > 0 {
		s.add(it, changes, dataCost*len(data)+changes*it.table.rowCost, data)
	}
	return nil
}

// measure returns the size of the first row in data and the number of changes
// that it makes, which is two for an update of the key.
func (it *item) measure(data []byte) (size, changes int, err error) {
	size, rekeyed, err := it.reader.Measure(data, it.table.key)
	if rekeyed {
		return size, 2, err
	}
	return size, 1, err
}

func (t *openTransaction) noteCascades(parent *table, event *binlog.Rows) {
	for i := range parent.cascades {
		for _, child := range parent.cascades[i].reached(parent, event) {
			if !slices.ContainsFunc(t.cascaded, func(c cascaded) bool { return c.child == child }) {
				t.cascaded = append(t.cascaded, cascaded{parent.name, child})
			}
		}
	}
}
