package ingest

import (
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

const (
	// maxStatementBytes keeps a huge statement-format INSERT within a record.
	maxStatementBytes = 128 << 10
	// maxPrepared bounds the XA transactions remembered; one that is forgotten
	// is reported as a gap.
	maxPrepared = 100_000
)

func (s *sequencer) statement(e *binlog.Event) error {
	var query binlog.Query
	if err := query.Parse(e); err != nil {
		return damaged(err)
	}
	t := &s.txn
	t.thread = query.Thread
	if string(query.SQL) == "BEGIN" {
		t.begun = true
		return nil
	}
	sql, session, err := query.Text()
	if err != nil {
		return damaged(err)
	}
	st := statement.Classify(sql, string(query.Database), session.SQLMode)
	if s.lowerNames {
		for i, n := range st.Names {
			st.Names[i] = change.Name{Database: strings.ToLower(n.Database), Table: strings.ToLower(n.Table)}
		}
	}
	switch st.Kind {
	case statement.Begin:
		t.begun = true
	case statement.XAStart:
		t.begun, t.xid = true, st.Text
	case statement.Commit:
		t.begun = false
	case statement.Rollback, statement.RollbackTo:
		if t.hasRows {
			return unreadable("a transaction undoes part of what it logged, which MySQL does when it mixes statement-format writes to non-transactional tables with rows")
		}
		t.begun = st.Kind == statement.RollbackTo
	default:
		t.begun = t.begun || st.OpensTransaction
		if err := s.announce(e, st); err != nil {
			return err
		}
	}
	if t.begun {
		return nil
	}
	return s.commit(e)
}

// announce adds the notices that a statement calls for.
func (s *sequencer) announce(e *binlog.Event, st statement.Statement) error {
	switch st.Kind {
	case statement.DDL:
		return s.announceEach(e, change.DDL, st)
	case statement.Truncate:
		return s.announceEach(e, change.Truncate, st)
	case statement.Unlogged:
		return s.announceEach(e, change.Statement, st)
	case statement.DML, statement.Unknown:
		if len(st.Names) > 0 && change.IsSystemDatabase(st.Names[0].Database) {
			return nil
		}
		if err := s.announceEach(e, change.Statement, st); err != nil || s.txn.unlogged {
			return err
		}
		// Triggers and functions reach other tables. The text stays out, as it may
		// hold values of tables that are excluded for a reason.
		s.txn.unlogged = true
		return s.addNotice(e, change.Statement, change.Name{}, "a statement was logged without its rows, and may have changed any table")
	case statement.XACommit, statement.XARollback:
		_, harmless := s.prepared[st.Text]
		delete(s.prepared, st.Text)
		if !harmless && st.Kind == statement.XACommit {
			return s.addNotice(e, change.Gap, change.Name{}, "an XA transaction committed whose rows were logged before capture started reading")
		}
	default:
	}
	return nil
}

func (s *sequencer) announceEach(e *binlog.Event, op change.Op, st statement.Statement) error {
	if st.Kind != statement.DML && s.tables.keys.alteredBy(st.Text, st.Names) {
		s.tables.forget()
	}
	for _, name := range st.Names {
		if s.tables.filter.Match(name) {
			if err := s.addNotice(e, op, name, st.Text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sequencer) announceCascades(e *binlog.Event) error {
	for _, c := range s.txn.cascaded {
		text := fmt.Sprintf("a change to %s may have cascaded to this table through a foreign key, which MySQL does not log", c.parent)
		if err := s.addNotice(e, change.Statement, c.child, text); err != nil {
			return err
		}
	}
	return nil
}

// announceGap opens an epoch with a transaction of its own.
func (s *sequencer) announceGap() {
	commit := binlog.Commit{Original: s.since, Immediate: s.since}
	s.clock.time = s.clock.timeOf(&commit, change.MicrosOf(s.now))
	s.txn.transaction = transaction{time: s.clock.time, commitTime: s.clock.time, file: s.done.place.File}
	s.txn.framing = 0
	s.add(noticeItem(change.Gap, change.Name{}, s.done.place.Offset), 1, recordCost, []byte(s.gap))
	s.done.gsn, s.done.uow = s.txn.gsn, s.txn.uow
}

func (s *sequencer) rememberPrepared(e *binlog.Event) {
	onePhase := len(e.Body) > 0 && e.Body[0] != 0
	if !onePhase && s.txn.xid != "" && len(s.prepared) < maxPrepared {
		s.prepared[s.txn.xid] = struct{}{}
	}
}

func (s *sequencer) addNotice(e *binlog.Event, op change.Op, name change.Name, text string) error {
	if s.seeking {
		return nil
	}
	if len(text) > maxStatementBytes {
		text = strings.ToValidUTF8(text[:maxStatementBytes], "") + " …"
	}
	if s.resumed != nil {
		return s.passPublished(1, []byte(text))
	}
	// Cascades come with the commit, and are left whole as they depend on today's keys.
	if s.txn.begun && e.Type != binlog.XIDEvent && s.batch.size.cost-s.txn.mark.cost >= s.fullCost {
		if err := s.sendUnfinished(); err != nil {
			return err
		}
	}
	s.add(noticeItem(op, name, e.Offset), 1, recordCost+dataCost*len(text), []byte(text))
	return nil
}

func noticeItem(op change.Op, name change.Name, offset uint64) item {
	return item{table: &table{name: name, definition: change.NoticeTable(name, name)}, op: op, offset: offset}
}
