package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/heal"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

const (
	// Past these limits the newest range or wait grows, so that the older ones are still passed.
	maxPartialRanges = 16
	maxMirrorWaits   = 16
	// completionRest gathers the rows of a server that always logs partial images.
	completionRest = 500 * time.Millisecond
)

// notePartials remembers where an entry has partial images.
func (s *source) notePartials(e entry) {
	cp := e.GetCheckpoint()
	for _, tally := range e.GetTables() {
		name := audit.NameOf(tally)
		if tally.GetPartials() == 0 || !at(s.completions[name]).before(at(cp)) {
			continue
		}
		t := s.published.table(name)
		if n := len(t.GetPartials()); n >= maxPartialRanges && t.GetPartials()[n-1].GetEpoch() == cp.GetEpoch() {
			t.GetPartials()[n-1].LastGsn = cp.GetGsn()
		} else {
			t.Partials = append(t.Partials, &tidemarkv1.PartialRange{Epoch: cp.GetEpoch(), FirstGsn: e.GetFirstGsn(), LastGsn: cp.GetGsn(), FirstTime: tally.GetFirstTime()})
		}
		s.partial[name] = true
	}
}

func (s *source) noteCompletion(name change.Name, c *tidemarkv1.Completion) {
	if at(s.completions[name]).before(at(c)) {
		s.completions[name] = c
	}
	if t := s.published.tables[name]; t != nil {
		t.Partials = slices.DeleteFunc(t.GetPartials(), func(r *tidemarkv1.PartialRange) bool { return !at(c).before(position{r.GetEpoch(), r.GetLastGsn()}) })
		if len(t.GetPartials()) == 0 {
			delete(s.partial, name)
		}
	}
}

// judgePartials objects while a mirror may lack columns that the log left out.
func (v *verdict) judgePartials(f feed, tables []change.Name, needed change.Micros) {
	s := f.source
	if s.healingsAfter == 0 {
		v.object(CodeWaiting, s.name, "quality has yet to read what was healed in source %s", s.name)
	}
	for _, name := range tables {
		ranges := s.published.tables[name].GetPartials()
		lacking := len(ranges) > 0 && change.Micros(ranges[0].GetFirstTime()) <= needed
		for _, wait := range s.completions[name].GetWaits() {
			lacking = lacking || change.Micros(wait.GetSince()) <= needed && !v.stage.has(f, name, wait.GetPoint())
		}
		if lacking {
			v.objectTo(s, s.awaiting("MySQL logged some rows of %s without all their columns, and they are being read again", name))
		}
	}
}

// mindsPartials reports whether anything would follow from an incident about a table's partial images.
func (q *quality) mindsPartials(name change.Name) bool {
	return q.cfg.AutoHeal || q.mirrors.names(name)
}

// completion reads again the rows of one table that have partial images in a range.
type completion struct {
	q      *quality
	source *source
	name   change.Name
	r      history.Range
	// asks is unset if the rows are only looked at, and minds if what they lack is no incident.
	asks, minds bool
	waits       []*tidemarkv1.MirrorWait
}

// dueCompletions needs the service's lock.
func (q *quality) dueCompletions(s *source) (jobs []job) {
	for name := range s.partial {
		ranges, done := s.published.tables[name].GetPartials(), s.completions[name]
		c := &completion{q: q, source: s, name: name, asks: q.cfg.AutoHeal && s.published.retired() == 0, minds: q.mindsPartials(name)}
		c.r = history.Range{Source: s.name, Epoch: ranges[0].GetEpoch(), First: ranges[0].GetFirstGsn()}
		for _, r := range ranges {
			if r.GetEpoch() == c.r.Epoch && !at(s.loaded.checkpoint).before(position{r.GetEpoch(), r.GetLastGsn()}) {
				c.r.Last = r.GetLastGsn()
			}
		}
		if _, repairing := q.lostFromHistory(s, name); repairing || c.r.Last == 0 || s.healingsAfter == 0 {
			continue
		}
		if done.GetEpoch() == c.r.Epoch {
			c.r.First = max(c.r.First, done.GetGsn()+1)
		}
		c.waits = slices.DeleteFunc(slices.Clone(done.GetWaits()), func(wait *tidemarkv1.MirrorWait) bool { return q.mirrors.caughtUp(s, name, wait.GetPoint()) })
		jobs = append(jobs, job{jobKey{sourceTable{s.name, name}, "read the partial rows again of"}, c.run})
	}
	return jobs
}

func (c *completion) run(ctx context.Context) error {
	began := time.Now()
	c.q.mu.RLock()
	overtaken := !at(c.source.completions[c.name]).before(position{c.r.Epoch, c.r.First})
	c.q.mu.RUnlock()
	if overtaken { // it was planned as the last one ended
		return nil
	}
	shards, err := c.q.finder.Partials(ctx, c.r, c.name)
	if err != nil {
		return err
	}
	wait := &tidemarkv1.MirrorWait{Since: int64(forever), Point: &tidemarkv1.Point{Epoch: c.r.Epoch, Gsn: c.r.Last}}
	var found []*tidemarkv1.Incident
	for _, p := range shards {
		end, unread, err := c.reread(ctx, p)
		switch {
		case err != nil:
			return err
		case p.FirstUnknown == 0:
		case unread == "":
			wait.Since, wait.Point = min(wait.GetSince(), int64(p.FirstUnknown)), later(wait.GetPoint(), end)
		case c.minds:
			found = append(found, c.incident(p, unread))
		}
	}
	if err := c.q.incidents.raise(ctx, found); err != nil {
		return err
	}
	done := &tidemarkv1.Completion{Epoch: c.r.Epoch, Gsn: c.r.Last, Waits: c.waits}
	if n := len(c.waits); wait.GetSince() != int64(forever) && n < maxMirrorWaits {
		done.Waits = append(done.Waits, wait)
	} else if wait.GetSince() != int64(forever) {
		done.Waits[n-1] = proto.CloneOf(done.GetWaits()[n-1])
		done.Waits[n-1].Point = wait.GetPoint()
	}
	if err := c.q.saveHealing(ctx, c.source, &tidemarkv1.Healing{Source: c.source.name, Table: tableName(c.name), Work: &tidemarkv1.Healing_Completion{Completion: done}}); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(completionRest - time.Since(began)):
	}
	return nil
}

// reread returns where a shard's rows were published again, or why only a snapshot can complete them.
func (c *completion) reread(ctx context.Context, p heal.Partials) (end *tidemarkv1.Point, unread string, err error) {
	if !c.asks {
		return nil, "nothing reads them again", nil
	}
	rows := &rereader{
		q: c.q, source: c.source, shard: p.Shard,
		prefix: fmt.Sprintf("%spartial-%d-%d", requestPrefix, c.r.Epoch, c.r.First), reason: "MySQL logged them without all their columns",
	}
	defer rows.close()
	if err = c.q.finder.EachPartial(ctx, p, func(key string) error { return rows.add(ctx, key, "") }); err == nil {
		err = rows.finish(ctx)
	}
	if refusal, refused := errors.AsType[refusedError](err); refused {
		return nil, refusal.Error(), nil
	}
	if p.Keyless {
		unread = "they have no key to find them by"
	}
	return rows.end, unread, err
}

func (c *completion) incident(p heal.Partials, unread string) *tidemarkv1.Incident {
	return &tidemarkv1.Incident{
		Kind: kindPartial, Stage: stageMirror, Source: c.r.Source, Database: c.name.Database, Table: c.name.Table, Shards: []*tidemarkv1.TableName{tableName(p.Shard)},
		Epoch: c.r.Epoch, FirstGsn: c.r.First, LastGsn: c.r.Last, SnapshotAfterGsn: c.r.Last, FirstTime: timestamp(p.FirstUnknown), LastTime: timestamp(p.LastTime),
		Detail: "MySQL logged rows without all their columns, and " + unread,
	}
}
