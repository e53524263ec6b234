package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// maxReasonRunes keeps a ledger entry small, as it repeats the reason for each table.
const maxReasonRunes = 200

// ErrWidened ends a stream whose last checkpoint has added a table to its
// patterns. It is to be opened again at once.
var ErrWidened = errors.New("a request added a table")

// takeRequests answers those that queue or cancel snapshots, and takes up the next for rows.
func (s *sequencer) takeRequests() error {
	p := &s.snapshots
	requests := p.requests()
	// Checkpoints share the list, so it is not changed in place.
	if len(p.answered) > 0 {
		p.answered = slices.DeleteFunc(slices.Clone(p.answered), func(ticket string) bool {
			return !slices.ContainsFunc(requests, func(r control.SnapshotRequest) bool { return r.Ticket == ticket })
		})
	}
	for _, r := range requests {
		switch {
		case slices.Contains(p.answered, r.Ticket):
		case len(r.GetRows()) == 0:
			if err := s.follow(r); err != nil {
				return err
			}
		case len(r.GetShards()) != 1 || !s.filter.Match(s.asLogged(r.GetShards()[0])):
			s.answer(r, &tidemarkv1.SnapshotAnswer{Refusal: "the rows are not of one table that this source captures"})
		case p.reread == nil:
			p.reread = &reread{request: r, unread: r.GetRows(), answer: &tidemarkv1.SnapshotAnswer{Shards: r.GetShards()}}
		}
	}
	return nil
}

func (s *sequencer) answer(r control.SnapshotRequest, a *tidemarkv1.SnapshotAnswer) {
	p := &s.snapshots
	a.Request, a.Gsn, a.Time = r.GetId(), s.done.gsn, int64(s.ownTime())
	p.answers, p.answered, s.moved = append(p.answers, a), append(slices.Clip(p.answered), r.Ticket), true
}

// follow answers a request for whole tables.
func (s *sequencer) follow(r control.SnapshotRequest) error {
	answer := new(tidemarkv1.SnapshotAnswer)
	asked, err := change.ParseFilter(r.GetPatterns(), nil, s.foldCase)
	if err != nil {
		answer.Refusal = err.Error()
		s.answer(r, answer)
		return nil //nolint:nilerr // the asker hears of it
	}
	var names []change.Name
	for _, shard := range r.GetShards() {
		if name := s.asLogged(shard); name.Table != "" && s.filter.Match(name) {
			names = append(names, name)
		}
	}
	if r.GetCancel() {
		for _, t := range s.snapshots.all() {
			if slices.Contains(names, t.shard) || slices.ContainsFunc(asked.Include, s.naming(t.shard)) {
				s.endSnapshot(t, tidemarkv1.Snapshot_STATE_CANCELLED)
				answer.Shards = append(answer.Shards, t.Shard)
			}
		}
		s.answer(r, answer)
		return nil
	}
	found, refusal, err := s.findTables(asked.Include, r.GetMayAdd())
	if err != nil {
		return err
	}
	if answer.Refusal = refusal; refusal == "" {
		for _, name := range slices.Compact(slices.SortedFunc(slices.Values(append(names, found...)), change.Name.Compare)) {
			t := s.queueSnapshot(name, &tidemarkv1.Snapshot{Reason: fmt.Sprintf("%.*s", maxReasonRunes, cmp.Or(r.GetReason(), "a request")), RowsPerSecond: r.GetRowsPerSecond()})
			answer.Shards = append(answer.Shards, t.Shard)
		}
	}
	s.answer(r, answer)
	return nil
}

// asLogged spells a table's name as the log does.
func (s *sequencer) asLogged(name *tidemarkv1.TableName) change.Name {
	if s.lowerNames {
		return lowered(nameOf(name))
	}
	return nameOf(name)
}

// naming returns whether a pattern names a physical table, by either of its names.
func (s *sequencer) naming(shard change.Name) func(change.Pattern) bool {
	return func(p change.Pattern) bool { return p.Match(shard) || p.Match(s.filter.Shards.Logical(shard)) }
}

// findTables returns the server's captured tables that some patterns name. If it may
// add a plain name of a table that could be captured, it does and fails with ErrWidened.
func (s *sequencer) findTables(patterns []change.Pattern, mayAdd bool) (found []change.Name, refusal string, err error) {
	if len(patterns) == 0 {
		return nil, "", nil
	}
	server, err := s.logs.connect(s.logs.ctx)
	if err != nil {
		return nil, "", err
	}
	defer server.Close()
	all, err := server.Tables()
	if err != nil {
		return nil, "", err
	}
	var added []string
	for _, pattern := range patterns {
		named := slices.DeleteFunc(slices.Clone(all), func(name change.Name) bool { return !s.naming(name)(pattern) })
		captured := slices.DeleteFunc(slices.Clone(named), func(name change.Name) bool { return !s.filter.Match(name) })
		wider := s.filter
		wider.Include = append(slices.Clip(wider.Include), pattern)
		switch _, plain := pattern.Literal(); {
		case len(captured) > 0 || len(named) == 0 || !plain || !mayAdd:
			found = append(found, captured...)
		case len(s.filter.Include) > 0 && slices.ContainsFunc(named, wider.Match):
			findings, _, err := server.Check(wider)
			if err != nil {
				return nil, "", err
			}
			wider.Include = []change.Pattern{pattern}
			if unfit := cmp.Or(findings.Err(), server.CheckReadable(wider, named)); unfit != nil {
				return nil, unfit.Error(), nil
			}
			added = append(added, pattern.String())
		default:
			return nil, fmt.Sprintf("%s is left out by --exclude, or as a system or helper table", pattern), nil
		}
	}
	if added == nil {
		return found, "", nil
	}
	s.snapshots.added = slices.Concat(s.snapshots.added, added)
	return nil, "", cmp.Or(s.send(s.checkpoint(), false), ErrWidened)
}
