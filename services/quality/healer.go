package quality

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	// requestPrefix marks the ids of quality's own requests, and healingPrefix the reasons of its snapshots for incidents.
	requestPrefix = "quality-"
	healingPrefix = "healing "

	// A table rests for restFactor times as long as its last healing took.
	restFactor   = 4
	shortestRest = time.Second
	// askAgainAfter is for a request that was lost. One that is still pending is not doubled.
	askAgainAfter    = 30 * time.Second
	shardsPerRequest = 500

	// acknowledgedEvery spaces out the looks at acknowledged incidents, which pile up and withhold nothing.
	acknowledgedEvery = 30

	leaderTerm = 4 * time.Second
	maxJobs    = 4
	retryAfter = 3 * time.Second
)

// healer has tables read again. What is due follows from the ledger, the incidents
// and the journal, so any replica can take over at any moment. One leads at a time,
// only so that the work is not done twice.
type healer struct {
	q       *quality
	lasting context.Context
	replica string
	steps   int
	// leads was last asked at led.
	leads bool
	led   time.Time
	asked map[sourceTable]askedFor

	// mu guards what follows.
	mu      sync.Mutex
	running map[jobKey]context.CancelFunc
	failed  map[jobKey]failure
}

type askedFor struct {
	last position
	at   time.Time
}

type failure struct {
	err error
	at  time.Time
}

// job is work that may take long.
type job struct {
	jobKey
	run func(context.Context) error
}

type jobKey struct {
	sourceTable
	what string
}

// wish is a shard that needs a snapshot.
type wish struct {
	source *source
	shard  change.Name
	// last has the present epoch, and the number of the shard's last snapshot.
	last   position
	reason string
}

func newHealer(lasting context.Context, q *quality) *healer {
	return &healer{q: q, lasting: lasting, replica: rand.Text(), asked: map[sourceTable]askedFor{}, running: map[jobKey]context.CancelFunc{}, failed: map[jobKey]failure{}}
}

func isHealing(snapshot *tidemarkv1.Snapshot) bool {
	return strings.HasPrefix(snapshot.GetReason(), healingPrefix)
}

func (h *healer) step(ctx context.Context) error {
	h.steps++
	if err := errors.Join(h.q.readHealings(ctx), h.q.closeHealed(ctx, h.steps%acknowledgedEvery == 0)); err != nil {
		return err
	}
	wishes, jobs := h.due()
	h.mu.Lock()
	idle := len(wishes)+len(jobs)+len(h.running) == 0
	h.mu.Unlock()
	if idle {
		h.start(nil)
		return nil
	}
	if err := h.lead(ctx); err != nil || !h.leads {
		return err
	}
	h.start(jobs)
	return h.ask(ctx, wishes)
}

func (h *healer) lead(ctx context.Context) (err error) {
	if time.Since(h.led) < leaderTerm/4 {
		return nil
	}
	h.led = time.Now()
	if h.leads, err = h.q.journal.Lead(ctx, h.replica, leaderTerm); !h.leads && err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, cancel := range h.running {
			cancel()
		}
	}
	return err
}

func (h *healer) due() (wishes []wish, jobs []job) {
	q := h.q
	q.mu.RLock()
	defer q.mu.RUnlock()
	maps.DeleteFunc(h.asked, func(_ sourceTable, a askedFor) bool { return time.Since(a.at) > askAgainAfter })
	for _, s := range q.sources {
		if q.staleness() != nil || !s.current {
			continue
		}
		jobs = append(jobs, q.dueCompletions(s)...)
		if s.paused() || s.published.retired() != 0 {
			continue
		}
		jobs = append(jobs, q.dueSweeps(s)...)
		for shard, reason := range q.wanted(s) {
			r := s.readings[shard]
			last := position{s.published.checkpoint.GetEpoch(), r.GetLastNumber()}
			busy := len(r.GetPending()) > 0 || unswept(r) != nil && r.GetRefusal() == ""
			if !busy && h.asked[sourceTable{s.name, shard}].last != last && time.Now().After(restsUntil(r)) {
				wishes = append(wishes, wish{s, shard, last, reason})
			}
		}
	}
	return wishes, jobs
}

// wanted returns the shards that need a snapshot, each with one reason. It needs the service's lock.
func (q *quality) wanted(s *source) map[change.Name]string {
	reasons := q.mirrors.wanted(s)
	s.eachUnfinished(func(r *tidemarkv1.ShardReadings) {
		if unswept(r) != nil && r.GetRefusal() != "" && !keepsRefusing(r) {
			reasons[audit.NameOf(r.GetShard())] = healingPrefix + "a table that changed before the rows that are gone were removed"
		}
	})
	for _, i := range slices.Backward(q.incidents.standing()) {
		if i.GetSource() != s.name || !q.asksForSnapshots(s, i) || at(s.published.checkpoint).before(needOf(i)) {
			continue
		}
		reason := healingPrefix + "incident " + i.GetId()
		q.eachAffected(s, i, nil, func(shard change.Name) {
			if s.cure(i, shard).state == unasked {
				reasons[shard] = reason
			}
		})
	}
	return reasons
}

// restsUntil returns when a shard may be healed again, which is zero if its last snapshot was no healing.
func restsUntil(r *tidemarkv1.ShardReadings) time.Time {
	last := lastDone(r)
	if !isHealing(last.GetSnapshot()) {
		return time.Time{}
	}
	sweep := last.GetSweep()
	took := time.Duration(last.GetEndedAt()-last.GetBeganAt()+sweep.GetEndedAt()-sweep.GetBeganAt()) * time.Microsecond
	return time.UnixMicro(max(last.GetEndedAt(), sweep.GetEndedAt())).Add(max(shortestRest, restFactor*took))
}

// ask names each request by its shards and their last snapshots, so that asking twice is asking once.
func (h *healer) ask(ctx context.Context, wishes []wish) error {
	groups := map[[2]string][]wish{}
	for _, w := range wishes {
		key := [2]string{w.source.name, w.reason}
		groups[key] = append(groups[key], w)
	}
	for key, group := range groups {
		slices.SortFunc(group, func(a, b wish) int { return a.shard.Compare(b.shard) })
		for some := range slices.Chunk(group, shardsPerRequest) {
			request, digest := &tidemarkv1.SnapshotRequest{Reason: key[1]}, xxh3.New()
			for _, w := range some {
				request.Shards = append(request.Shards, tableName(w.shard))
				fmt.Fprintf(digest, "%q %q %v ", w.shard.Database, w.shard.Table, w.last)
			}
			request.Id = fmt.Sprintf("%ssnapshot-%016x", requestPrefix, digest.Sum64())
			if err := control.Ask(ctx, h.q.client, h.q.cfg.Kafka.Namespace, key[0], request); err != nil {
				return err
			}
			for _, w := range some {
				h.asked[sourceTable{key[0], w.shard}] = askedFor{w.last, time.Now()}
			}
		}
	}
	return nil
}

// start begins the jobs for which there is room. Those that keep failing show in the status.
func (h *healer) start(jobs []job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	failed, busy := map[jobKey]failure{}, map[[2]string]int{}
	for key := range h.running {
		busy[[2]string{key.source, key.what}]++
	}
	var last error
	for _, j := range jobs {
		f, hasFailed := h.failed[j.jobKey]
		if hasFailed {
			failed[j.jobKey], last = f, fmt.Errorf("%s %s: %w", j.what, j.name, f.err)
		}
		// Each source and kind has places of its own, as jobs wait for their capture.
		if kind := [2]string{j.source, j.what}; h.running[j.jobKey] == nil && busy[kind] < maxJobs && time.Since(f.at) > retryAfter {
			busy[kind]++
			h.launch(j)
		}
	}
	h.failed = failed
	h.q.report("heal a table", last)
}

func (h *healer) launch(j job) {
	ctx, cancel := context.WithCancel(h.lasting)
	h.running[j.jobKey] = cancel
	h.q.tasks.Go(func() {
		defer cancel()
		err := j.run(ctx)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.running, j.jobKey)
		if delete(h.failed, j.jobKey); err != nil && ctx.Err() == nil {
			h.q.log.Warn(fmt.Sprintf("cannot %s %s; trying again: %v", j.what, j.name, err))
			h.failed[j.jobKey] = failure{err, time.Now()}
		}
	})
}
