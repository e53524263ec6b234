package ingest

import (
	"errors"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// maxHeldBytes bounds the events in memory whose fate is not yet known. Beyond
// it they are read from the log again, which serves as the disk to spill to.
const maxHeldBytes = 32 << 20

// held is the part of a transaction that cannot be published as it is read: all
// of an XA transaction, or what follows a savepoint. Events are counted from the
// one after the GTID, and those in a compressed transaction count singly.
type held struct {
	// place is where the transaction begins. It has no file if that must be
	// found by the GTID. digest is the checksum of its first event.
	place  binlog.Place
	gtid   binlog.GTID
	digest uint64

	// The events from first up to end are held. end is zero if they were never read.
	first, end int
	events     []byte
	dropped    bool

	savepoints []savepoint
	undone     []span
}

type savepoint struct {
	name  string
	event int
}

type span struct{ first, end int }

// keep adds the next event, and st if it is a statement. room is the memory left.
func (h *held) keep(e *binlog.Event, st *logged, room int) error {
	switch {
	case h.dropped:
	case len(h.events)+len(e.Body) > room:
		h.events, h.dropped = nil, true
	default:
		h.events = e.AppendTo(h.events)
	}
	at := h.end
	if h.end++; st == nil {
		return nil
	}
	named := func(s savepoint) bool { return s.name == st.Savepoint }
	switch {
	case st.Kind == statement.Savepoint && st.Savepoint != "":
		// Releases are not logged, so a name is looked for from the newest back.
		h.savepoints = append(h.savepoints, savepoint{st.Savepoint, at})
	case st.Kind == statement.Rollback:
		h.undo(span{h.first, at})
	case st.Kind == statement.RollbackTo:
		i := len(h.savepoints) - 1
		for i >= 0 && !named(h.savepoints[i]) {
			i--
		}
		if i < 0 {
			return unreadable("a transaction rolls back to the savepoint %q, which it did not log", st.Savepoint)
		}
		h.savepoints = h.savepoints[:i+1]
		h.undo(span{h.savepoints[i].event, at})
	}
	return nil
}

// undo keeps the spans apart and in order: a new one holds all that it overlaps.
func (h *held) undo(s span) {
	h.undone = append(slices.DeleteFunc(h.undone, func(old span) bool { return old.first >= s.first }), s)
}

// release publishes what was held, but for the rows that were undone. Undone
// statements stay, since they are logged only if they could not all be undone.
func (s *sequencer) release(h *held) error {
	if h.end == 0 {
		if err := s.survey(h); err != nil {
			return err
		}
	}
	at, undone := h.first, h.undone
	publish := func(e *binlog.Event) error {
		for len(undone) > 0 && undone[0].end <= at {
			undone = undone[1:]
		}
		st, err := s.read(e)
		if at++; err != nil || st == nil && len(undone) > 0 && undone[0].first < at {
			return err
		}
		return s.publish(e, st)
	}
	if !h.dropped {
		var e binlog.Event
		for rest := h.events; len(rest) > 0; {
			rest = e.ReadFrom(rest)
			if err := publish(&e); err != nil {
				return err
			}
		}
		return nil
	}
	seen := 0
	return s.readAgain(h, func(e *binlog.Event) error {
		if seen++; seen <= h.first {
			return nil
		}
		if err := publish(e); err != nil || at < h.end {
			return err
		}
		return errEnough
	})
}

// survey holds an XA transaction of which only the place is known.
func (s *sequencer) survey(h *held) error {
	return s.readAgain(h, func(e *binlog.Event) error {
		st, err := s.read(e)
		if err == nil {
			err = h.keep(e, st, s.room())
		}
		if err == nil && e.Type == binlog.XAPrepareEvent {
			return errEnough
		}
		return err
	})
}

// locate finds a transaction by its GTID.
func (s *sequencer) locate(h *held) error {
	files, end, err := s.logs.index()
	if err != nil {
		return err
	}
	i, err := s.logs.lastFile(files, end, func(file head) bool { return !file.previous.Has(h.gtid) })
	if err != nil {
		return err
	}
	h.place, err = s.logs.find(startOf(files[max(i, 0)].Name), end, func(c *binlog.Commit) bool { return c.GTID == h.gtid })
	if err == nil && h.place.Position == end {
		return unreadable("an XA transaction commits whose rows, with the GTID %s, are not in this server's log", h.gtid)
	}
	return err
}

// readAgain visits a transaction's events until visit has had enough.
func (s *sequencer) readAgain(h *held, visit func(*binlog.Event) error) error {
	var inflater binlog.Inflater // the sequencer's own may be in use
	var failure error
	each := func(e *binlog.Event) error {
		failure = visit(e)
		return failure
	}
	opened := false
	err := s.logs.scan(h.place, s.log.Place().Position, func(e *binlog.Event, _ log) error {
		switch {
		case opened == opensTransaction(e), !opened && h.digest != 0 && h.digest != uint64(e.Checksum):
			return lost("another transaction is there now")
		case !opened:
			opened = true
			return nil
		case e.Type == binlog.PayloadEvent:
			return damaged(inflater.Each(e, each))
		default:
			return each(e)
		}
	})
	switch {
	case errors.Is(failure, errEnough):
		return nil
	case failure != nil:
		return failure
	case err == nil:
		err = errors.New("it is cut short")
	case !isUnreadable(err):
		return err
	}
	return unreadable("the rows of this transaction are at %s, and cannot be read again (%s): give a copy of that file with --archive", h.place.Position, err.Error())
}
