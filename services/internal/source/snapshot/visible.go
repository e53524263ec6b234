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
	// searchAfter is how long to wait for a GTID before asking whether it is in the log at all.
	searchAfter = 50 * time.Millisecond
	// maxSearched bounds the bytes of log in which it is looked for.
	maxSearched   = 64 << 20
	eventsPerPage = 256
)

// AwaitVisible returns once every transaction that is in the log now is visible to
// a new SELECT. The server logs a commit, and sends it to readers of the log, first.
func (r *Reader) AwaitVisible(ctx context.Context) error {
	end, err := r.server.End()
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

// CheckVisibility fails if AwaitVisible cannot work on a server, and warns if it may be slow.
func CheckVisibility(server *mysql.Server) (found run.Findings) {
	if server.MariaDB() {
		_, err := server.Committed()
		found.Add(err)
		return found
	}
	commits, err := server.Committing()
	if err == nil && commits.MayBeAnonymous {
		_, err = server.AnonymousCommits()
		if err == nil && !commits.Ordered {
			found.Warn(server.OrderCommits(), "binlog_order_commits is OFF and there are no GTIDs, so each chunk of a snapshot waits for a moment when nothing is committing")
		}
	}
	found.Add(err)
	return found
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

func (r *Reader) awaitPosition(ctx context.Context, end mysql.Position) error {
	return poll(ctx, func(time.Duration) (string, error) {
		committed, err := r.server.Committed()
		if err != nil || !committed.Before(end) {
			return "", err
		}
		return "its log from " + committed.String(), nil
	})
}

// awaitOwners relies on this: from before it is logged until after it is visible, a
// transaction owns a GTID, or else is counted as anonymous. One that began on this
// server does so no earlier than its commit.
func (r *Reader) awaitOwners(ctx context.Context, end mysql.Position) error {
	commits, err := r.server.Committing()
	if err == nil && len(commits.Owned) > 0 {
		err = r.awaitGTIDs(ctx, end, commits.Owned)
	}
	if err == nil && commits.MayBeAnonymous {
		err = r.awaitAnonymous(ctx, end, commits.Ordered)
	}
	return err
}

func (r *Reader) awaitGTIDs(ctx context.Context, end mysql.Position, owned map[string]bool) error {
	searched := false
	return poll(ctx, func(waited time.Duration) (string, error) {
		if waited > searchAfter && !searched {
			searched = true
			if err := r.dropUnlogged(owned, end); err != nil {
				return "", err
			}
		}
		now, err := r.server.Committing()
		if maps.DeleteFunc(owned, func(gtid string, _ bool) bool { return !now.Owned[gtid] }); err != nil || len(owned) == 0 {
			return "", err
		}
		return slices.Min(slices.Collect(maps.Keys(owned))), nil
	})
}

// dropUnlogged tells commits from transactions that a replica is still applying,
// which own their GTIDs from the start. A file is closed only once all in it is visible.
func (r *Reader) dropUnlogged(owned map[string]bool, end mysql.Position) error {
	from := mysql.Position{File: end.File, Offset: mysql.FirstOffset}
	if r.visible.File == end.File && r.visible.Before(end) {
		from = r.visible
	}
	if end.Offset-from.Offset > maxSearched {
		return nil
	}
	logged := map[string]bool{}
	err := r.server.EachEvent(from, end, 16*eventsPerPage, func(e mysql.Event) bool {
		if gtid := e.GTID(); owned[gtid] {
			logged[gtid] = true
		}
		return true
	})
	maps.DeleteFunc(owned, func(gtid string, _ bool) bool { return !logged[gtid] })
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
