package ingest

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// dataCost is the memory that a byte of row data takes, raw and encoded.
const dataCost = 2

// openStatement is the statement whose rows are being read.
type openStatement struct {
	maps []mappedTable
	// text is the statement, if the server logged it and it may be published.
	text []byte
	// shown is set once a row has carried all of text.
	shown bool
}

type mappedTable struct {
	id    uint64
	table *table
}

func (st *openStatement) begin(text []byte) {
	st.text, st.shown = append(st.text[:0], text[:min(len(text), maxStatementBytes)]...), false
	if len(text) > maxStatementBytes {
		st.text = append(st.text, ellipsis...)
	}
}

func (st *openStatement) end() { st.maps, st.text = st.maps[:0], st.text[:0] }

// mapped returns the table that the statement gave an id.
func (st *openStatement) mapped(id uint64) *table {
	for _, m := range slices.Backward(st.maps) {
		if m.id == id {
			return m.table
		}
	}
	return nil
}

func (s *sequencer) mapTable(e *binlog.Event) error {
	id, description, err := binlog.TableMap(e)
	if err != nil {
		return damaged(err)
	}
	mapped := s.tables.compiled[string(description)]
	if mapped == nil {
		if mapped, err = s.tables.learn(description, *s.log.Place(), s.ahead); err != nil {
			return err
		}
		s.snapshots.streamed(mapped.name)
	}
	t := &s.txn
	if mapped.definition != nil {
		t.framing += e.Size
	} else if !mapped.shadow {
		t.statement.text = t.statement.text[:0] // it may hold values of this table
	}
	t.statement.maps = append(t.statement.maps, mappedTable{id, mapped})
	return nil
}

func (s *sequencer) addRows(e *binlog.Event) error {
	var event binlog.Rows
	if err := event.Parse(e); err != nil {
		return damaged(err)
	}
	err := s.addImages(e, &event)
	if event.EndsStatement {
		s.txn.statement.end()
	}
	return err
}

func (s *sequencer) addImages(e *binlog.Event, event *binlog.Rows) error {
	t := &s.txn
	table := t.statement.mapped(event.TableID)
	switch {
	case len(event.Data) == 0:
		return nil
	case table == nil:
		return unreadable("rows name the table id %d, which no table map gave", event.TableID)
	case table.plan == nil:
		t.noteCascades(table, nil, event)
		return nil
	case event.Columns != table.plan.Logged:
		return unreadable("rows of %s have %d columns and its table map has %d", table.name, event.Columns, table.plan.Logged)
	}
	reader, err := table.plan.Reader(event.Op, event.Before, event.After, event.PartialJSON)
	if err != nil {
		return unreadable("rows of %s cannot be decoded: %w", table.name, err)
	}
	if t.noteCascades(table, reader, event); table.definition == nil {
		return nil
	}
	// Splitting before more rows, not after, leaves the commit with the last of them.
	if err := s.splitIfFull(); err != nil {
		return err
	}
	if len(s.snapshots.reads) > 0 {
		s.touch(table, reader, event)
	}
	t.hasRows = true
	t.framing += e.Size - min(e.Size, uint64(len(event.Data)))
	return s.numberRows(item{table: table, reader: reader, op: event.Op, offset: e.Offset}, event.Data)
}

func (s *sequencer) numberRows(it item, data []byte) error {
	st, changes, inflation := &s.txn.statement, 0, 0
	for rest := data; len(rest) > 0; {
		size, rekeyed, err := it.reader.Measure(rest, it.table.key)
		if err != nil {
			return unreadable("a row of %s cannot be decoded: %w", it.table.name, err)
		}
		s.txn.rowSizes = fold(s.txn.rowSizes, uint64(size))
		n := 1
		if rekeyed {
			n, it.rekeys = 2, true
		}
		if s.resumed != nil {
			if err := s.passPublished(uint64(n), rest[:size]); err != nil {
				return err
			}
			it.firstRow++
			data, st.shown = rest[size:], true
		} else {
			it.rows++
			changes, inflation = changes+n, inflation+it.reader.Inflation(rest[:size])
		}
		rest = rest[size:]
	}
	if changes == 0 {
		return nil
	}
	cost := dataCost*(len(data)+inflation) + changes*it.table.rowCost
	if len(st.text) > 0 {
		text := st.text
		if it.shown, st.shown = st.shown, true; it.shown {
			text = text[:min(len(text), maxRepeatedBytes+1)]
		}
		it.statementSize, s.batch.data = len(text), append(s.batch.data, text...)
		cost += dataCost*len(text) + changes*min(len(text), maxRepeatedBytes)
	}
	s.add(it, changes, cost, data)
	return nil
}
