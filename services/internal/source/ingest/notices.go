package ingest

import (
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

const (
	// maxStatementBytes keeps a huge statement within a record.
	maxStatementBytes = 128 << 10
	ellipsis          = " …"

	incidentText = "MySQL logged an incident: it made changes that it could not log"

	// SnapshotFollows ends the TRUNCATE notice that is capture's own, and not MySQL's.
	SnapshotFollows = " /* a snapshot of this table, which has no key, follows */"
)

// announce adds the notices that a statement calls for.
func (s *sequencer) announce(e *binlog.Event, st *logged) error {
	if s.txn.thread == 0 {
		s.txn.thread = st.thread
	}
	switch st.Kind {
	case statement.DDL:
		return s.announceDDL(e, st)
	case statement.Truncate:
		return s.announceEach(e, change.Truncate, st, nil)
	case statement.Unlogged:
		return s.announceEach(e, change.Statement, st, s.followDDL(st))
	case statement.DML, statement.Unknown:
		if s.followDDL(st); len(st.Names) > 0 && change.IsSystemDatabase(st.Names[0].Database) {
			return nil
		}
		if err := s.announceEach(e, change.Statement, st, nil); err != nil || s.txn.unlogged {
			return err
		}
		// Triggers and functions reach other tables. The text stays out, as it may
		// hold values of tables that are excluded for a reason.
		s.txn.unlogged = true
		return s.addNotice(e, change.Statement, change.Name{}, "a statement was logged without its rows, and may have changed any table")
	case statement.XACommit:
		return s.commitPrepared(e, st.Text)
	case statement.Foreign:
		s.followDDL(st)
		st.Text = "DDL of a kind that this release does not know may have changed this table"
		return s.announceEach(e, change.Statement, st, nil)
	case statement.Ignored:
		s.followDDL(st)
	default:
	}
	return nil
}

// followDDL keeps up with what a statement does to tables. It returns nil for
// one that defines nothing.
func (s *sequencer) followDDL(st *logged) *catalog.Outcome {
	if !st.mayDefine() {
		return nil
	}
	outcome := s.tables.apply(st)
	s.shadows.follow(st, s.tables.filter, s.tables.policy, outcome)
	return outcome
}

func (s *sequencer) announceDDL(e *binlog.Event, st *logged) error {
	filter := s.tables.filter
	swaps := s.shadows.swaps(st, filter, s.tables.definitions.catalog)
	outcome := s.followDDL(st)
	for _, name := range st.Names {
		swap, swapped := swaps[name]
		if swapped && swap.text == "" || !filter.Match(name) {
			continue
		}
		text, fate := st.Text, outcome.Of(name)
		if swapped {
			text, fate = swap.text, swap.fate(name, fate)
		}
		if err := s.addNoticeWith(e, change.DDL, name, text, s.publishedEffect(st, name, fate)); err != nil {
			return err
		}
		if from, _ := statement.FormerName(st.Renames, name); !swap.inherits && !filter.Match(from) {
			text := fmt.Sprintf("this table was %s, which is not captured, so its rows are not in the stream", from)
			if err := s.addNotice(e, change.Statement, name, text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sequencer) publishedEffect(st *logged, name change.Name, fate catalog.Fate) *change.Effect {
	effect := effectOf(name, fate, s.tables.filter)
	_ = s.tables.protectEffect(effect, st.formers[s.dialect.Fold(fate.From)]) // it comes again with the first row
	return effect
}

// effectOf gives a table's fate the names that consumers know.
func effectOf(name change.Name, fate catalog.Fate, filter change.Filter) *change.Effect {
	effect := &change.Effect{Gone: fate.Gone, Empty: fate.Empty}
	if fate.Columns != nil {
		effect.Table = &change.Definition{Name: filter.Shards.Logical(name), Shard: name, Columns: fate.Columns, Key: fate.Key}
	}
	if fate.From != (change.Name{}) && filter.Match(fate.From) {
		effect.From = &change.Names{Name: filter.Shards.Logical(fate.From), Shard: fate.From}
		effect.Columns, effect.KeepsKey = fate.Values, fate.KeepsKey
	}
	return effect
}

// announceEach gives the notices an effect if there is an outcome.
func (s *sequencer) announceEach(e *binlog.Event, op change.Op, st *logged, outcome *catalog.Outcome) error {
	for _, name := range st.Names {
		if !s.tables.filter.Match(name) {
			continue
		}
		var effect *change.Effect
		if outcome != nil {
			effect = s.publishedEffect(st, name, outcome.Of(name))
		}
		if err := s.addNoticeWith(e, op, name, st.Text, effect); err != nil {
			return err
		}
	}
	return nil
}

// CascadeNotice is the text of the notice that a parent's children get.
func CascadeNotice(parent change.Name) string {
	return fmt.Sprintf("a change to %s may have cascaded to this table through a foreign key, which MySQL does not log", parent)
}

// announceCascades never splits the transaction, as its notices depend on keys
// that a later run may see otherwise.
func (s *sequencer) announceCascades(e *binlog.Event) {
	for _, c := range s.txn.cascaded {
		text := CascadeNotice(c.parent)
		s.add(s.noticeItem(change.Statement, c.child, e.Offset), 1, recordCost+dataCost*len(text), []byte(text))
	}
}

func (s *sequencer) addNotice(e *binlog.Event, op change.Op, name change.Name, text string) error {
	return s.addNoticeWith(e, op, name, text, nil)
}

// addNoticeWith leaves the effect out of the transaction's digest, as a later run
// may know more of the table.
func (s *sequencer) addNoticeWith(e *binlog.Event, op change.Op, name change.Name, text string, effect *change.Effect) error {
	if len(text) > maxStatementBytes {
		text = strings.ToValidUTF8(text[:maxStatementBytes], "") + ellipsis
	}
	if s.resumed != nil {
		return s.passPublished(1, []byte(text))
	}
	// DDL is not split, since it must not be followed twice.
	if op == change.Statement && (s.txn.events > 1 || s.txn.resolves != "") {
		if err := s.splitIfFull(); err != nil {
			return err
		}
	}
	it := s.noticeItem(op, name, e.Offset)
	it.effect = effect
	s.add(it, 1, recordCost+dataCost*(len(text)+effect.Size()), []byte(text))
	return nil
}

func (s *sequencer) noticeItem(op change.Op, name change.Name, offset uint64) item {
	definition := change.NoticeTable(s.tables.filter.Shards.Logical(name), name)
	return item{table: &table{name: name, definition: definition}, op: op, offset: offset}
}
