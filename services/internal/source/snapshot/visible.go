package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const (
	firstPause, longestPause = 100 * time.Microsecond, 20 * time.Millisecond
	// visibleLimit is how long a commit may stay half done before that is an error.
	visibleLimit = 30 * time.Second
	// The log is searched for a transaction once it has been waited for this long, and
	// for about as long again as the search will take.
	searchAfter     = 20 * time.Millisecond
	searchedPerByte = time.Second / (16 << 20)

	eventsPerPage = 256
)

// AwaitVisible returns once every transaction that is in the log now is visible to
// a new SELECT. The server logs a commit, and sends it to readers of the log, first.
func (r *Reader) AwaitVisible(ctx context.Context) error {
	began := time.Now()
	end, err := r.server.End()
	if took := time.Since(began); r.roundTrip == 0 || took < r.roundTrip {
		r.roundTrip = took
	}
	if err == nil && end != r.visible {
		if r.server.MariaDB() {
			err = r.awaitPosition(ctx, end)
		} else {
			err = r.awaitOwners(ctx, end)
		}
	}
	if err != nil {
		return fmt.Errorf("wait until all that is logged can be selected: %w", err)
	}
	r.visible = end
	return nil
}

// poll asks until there is nothing left to wait for.
func poll(ctx context.Context, waitsFor func(waited time.Duration) (string, error)) error {
	began := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		what, err := waitsFor(time.Since(began))
		if err != nil || what == "" {
			return err
		}
		if time.Since(began) > visibleLimit {
			return run.Finding{
				Problem: fmt.Sprintf("after %s the server has still not committed %s", visibleLimit, what),
				Fix:     "look in SHOW PROCESSLIST for a commit that waits for a semi-synchronous replica, a long replicated transaction, or a session that has set gtid_next",
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// awaitPosition is for MariaDB, which tells how much of its log is visible.
func (r *Reader) awaitPosition(ctx context.Context, end mysql.Position) error {
	err := poll(ctx, func(time.Duration) (string, error) {
		committed, err := r.server.Committed()
		if err != nil || !committed.Before(end) {
			return "", err
		}
		return "its log from " + committed.String(), nil
	})
	if err != nil {
		return err
	}
	// That position passes an XA COMMIT a moment too early.
	prepared, err := r.server.PreparedXA()
	if err != nil || len(prepared) == 0 {
		return err
	}
	return r.awaitGone(ctx, end, pending{prepared, r.server.PreparedXA, mysql.Event.CommittedXA, false})
}

// awaitOwners relies on this: from before it is logged until after it is visible, a
// transaction owns a GTID, or else is counted as anonymous. One that began on this
// server does so no earlier than its commit.
func (r *Reader) awaitOwners(ctx context.Context, end mysql.Position) error {
	commits, err := r.server.Committing()
	if err == nil && len(commits.Owned) > 0 {
		err = r.awaitGone(ctx, end, pending{commits.Owned, r.ownedGTIDs, mysql.Event.GTID, true})
	}
	if err == nil && commits.MayBeAnonymous {
		err = r.awaitAnonymous(ctx, end, commits.Ordered)
	}
	return err
}

func (r *Reader) ownedGTIDs() (map[string]bool, error) {
	commits, err := r.server.Committing()
	return commits.Owned, err
}

// pending are transactions that the server lists until they are visible. Some may be
// far from committing: a replica owns a GTID all the while that it applies it.
type pending struct {
	names map[string]bool
	list  func() (map[string]bool, error)
	// nameIn returns the name of the one whose commit an event shows to be logged.
	nameIn func(mysql.Event) string
	// mayLinger says that one can stay logged and invisible for long.
	mayLinger bool
}

func (r *Reader) awaitGone(ctx context.Context, end mysql.Position, p pending) error {
	// A file is closed only once all in it is visible.
	from, searched := mysql.Position{File: end.File, Offset: mysql.FirstOffset}, false
	if r.visible.File == end.File && r.visible.Before(end) {
		from = r.visible
	}
	return poll(ctx, func(waited time.Duration) (string, error) {
		if waited > searchAfter+time.Duration(end.Offset-from.Offset)*searchedPerByte && !searched {
			searched = true
			if err := r.dropUnlogged(p, from, end); err != nil {
				return "", err
			}
		}
		now, err := p.list()
		if maps.DeleteFunc(p.names, func(name string, _ bool) bool { return !now[name] }); err != nil || len(p.names) == 0 {
			return "", err
		}
		if !p.mayLinger && waited > timeLimit { // the log was too long to search
			return "", nil
		}
		return slices.Min(slices.Collect(maps.Keys(p.names))), nil
	})
}

func (r *Reader) dropUnlogged(p pending, from, end mysql.Position) error {
	logged := map[string]bool{}
	err := r.server.EachEvent(from, end, 16*eventsPerPage, func(e mysql.Event) bool {
		if name := p.nameIn(e); p.names[name] {
			logged[name] = true
		}
		return true
	})
	maps.DeleteFunc(p.names, func(name string, _ bool) bool { return !logged[name] })
	return err
}

// awaitAnonymous need not wait for a count of none, which a busy server may never
// have. Where commits keep the log's order, one that is unfinished holds up all that
// were logged after it. So if no more are unfinished than were logged after end, none
// from before it is.
func (r *Reader) awaitAnonymous(ctx context.Context, end mysql.Position, ordered bool) error {
	later, from := 0, end
	return poll(ctx, func(time.Duration) (string, error) {
		unfinished, err := r.server.AnonymousCommits()
		// One commit logs two transactions if it wrote to engines with and without them.
		enough := 2 * unfinished
		if err != nil || later >= enough {
			return "", err
		}
		if ordered {
			var now mysql.Position
			if now, err = r.server.End(); err != nil {
				return "", err
			}
			seen := 0
			err = r.server.EachEvent(from, now, eventsPerPage, func(e mysql.Event) bool {
				if e.BeginsAnonymous() {
					later++
				}
				from, seen = e.Next, seen+1
				return later < 2*enough && seen < 16*eventsPerPage
			})
		}
		return fmt.Sprintf("%d transactions without GTIDs", unfinished), err
	})
}
