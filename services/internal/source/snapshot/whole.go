package snapshot

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// viewTries is how often a view is opened in the hope that nothing commits meanwhile.
const viewTries = 5

// Whole is one consistent view of a table, read as a stream. Until it is closed
// it holds the table's metadata lock, and its Reader is good for nothing else.
type Whole struct {
	// The view has every transaction before Low, and none after High. No DDL on
	// the table is logged after High.
	Low, High mysql.Position

	reader *Reader
	table  *Table
	result *mysql.Result
	// row has been read, but is in no chunk yet.
	row    []byte
	closed bool
}

// OpenWhole begins to read a table that has no key. end returns where the log
// ends, by way of another connection.
func (r *Reader) OpenWhole(ctx context.Context, t *Table, end func() (mysql.Position, error)) (*Whole, error) {
	w := &Whole{reader: r, table: t}
	if err := w.open(ctx, end); err != nil {
		w.Close()
		return nil, failed(t.Shard, err)
	}
	return w, nil
}

func (w *Whole) open(ctx context.Context, end func() (mysql.Position, error)) (err error) {
	r := w.reader
	for range viewTries {
		if err := w.begin(ctx); err != nil {
			return err
		}
		if w.Low == w.High || !w.table.hasViews {
			break
		}
	}
	head := "SELECT "
	if r.server.MariaDB() {
		head += "SQL_NO_CACHE "
	}
	if w.result, err = r.server.Select(head+w.table.selection+w.table.from, stallLimit); err != nil {
		return err
	}
	if w.row, err = w.result.Next(); err != nil || w.table.hasViews {
		return err
	}
	// Other engines show what they held when the statement got its lock on the table.
	w.High, err = end()
	return err
}

// begin starts a transaction, finds its place in the log, and locks the table's definition.
func (w *Whole) begin(ctx context.Context) error {
	r := w.reader
	if err := r.run("ROLLBACK"); err != nil { // an earlier try's lock must not be held while waiting
		return err
	}
	if err := r.AwaitVisible(ctx); err != nil {
		return err
	}
	if w.Low = r.visible; !w.table.hasViews {
		if err := w.awaitUnlocked(ctx); err != nil {
			return err
		}
	}
	if err := r.run("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
		return err
	}
	if err := w.place(); err != nil {
		return err
	}
	if err := r.lock(w.table.Shard); err != nil {
		return err
	}
	// No lock can be taken before the view, so the log must show that none was needed.
	locked, err := r.server.End()
	if err != nil {
		return err
	}
	plain, err := r.hasOnlyRows(w.High, locked)
	if !plain {
		w.High = locked
	}
	return err
}

// awaitUnlocked is for MyISAM, which shows a row that was inserted beside readers a
// moment after its commit. A table that stays in use has had that moment many times over.
func (w *Whole) awaitUnlocked(ctx context.Context) error {
	return poll(ctx, func(waited time.Duration) (string, error) {
		used, err := w.reader.server.InUse(w.table.Shard)
		if err != nil || !used || waited > slow {
			return "", err
		}
		return "a write", nil
	})
}

// hasOnlyRows reports whether a short stretch of the log is free of DDL and XA.
func (r *Reader) hasOnlyRows(from, to mysql.Position) (plain bool, err error) {
	const mostEvents = 4 * eventsPerPage
	seen, plain := 0, true
	err = r.server.EachEvent(from, to, eventsPerPage, func(e mysql.Event) bool {
		seen++
		plain = seen <= mostEvents && !e.IsStatement()
		return plain
	})
	return plain, err
}

func (w *Whole) place() (err error) {
	server := w.reader.server
	if w.High, err = server.End(); err != nil || !server.MariaDB() || !w.table.hasViews || w.Low == w.High {
		return err
	}
	// Sessions share the variable through which MariaDB answers, so one answer may be another's.
	var answers [3]mysql.Position
	for i := range answers {
		if answers[i], err = server.Committed(); err != nil {
			return err
		}
	}
	at := answers[0]
	if at != answers[1] || at != answers[2] || at.Before(w.Low) || w.High.Before(at) {
		return nil
	}
	plain, err := w.reader.hasOnlyRows(w.Low, at)
	if w.High = at; plain {
		w.Low = at
	}
	return err
}

// Next fills a chunk with the next rows, and reports whether more follow.
func (w *Whole) Next(limit Limit, into *Chunk) (more bool, err error) {
	if into.reset(); w.closed {
		return false, errors.New("the view is closed")
	}
	for w.row != nil && into.Rows < max(limit.Rows, 1) {
		added, err := w.reader.packer.add(into, w.table, w.row, limit.Bytes)
		if added {
			w.row, err = w.result.Next()
		}
		if err != nil {
			w.Close()
			return false, failed(w.table.Shard, err)
		}
		if !added {
			break
		}
	}
	return w.row != nil, nil
}

// Close ends the view. If rows remain it closes the connection, as nothing else stops the server.
func (w *Whole) Close() {
	if w.closed {
		return
	}
	w.closed = true
	if w.result != nil && !w.result.Ended() || w.reader.run("ROLLBACK") != nil {
		w.reader.server.Close()
	}
}
