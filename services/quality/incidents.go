package quality

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

// The kinds and states of an incident, as the API spells them.
const (
	kindMissing    = "missing"
	kindDuplicated = "duplicated"
	kindAltered    = "altered"
	kindUnlogged   = "unlogged"
	kindGap        = "gap"
	kindPartial    = "partial"
	kindIncomplete = "incomplete"
	kindTainted    = "tainted"
	kindLate       = "late"
	kindDelay      = "delay"

	stateOpen         = "open"
	stateAcknowledged = "acknowledged"
	stateHealed       = "healed"
	stateResolved     = "resolved"

	// maxOpen bounds the open incidents of one subject, as each snapshot that begins can start another.
	maxOpen = 3
	// standingPeriod is how often standing acknowledgements are read while no incident changes.
	standingPeriod = 5 * time.Second
)

// incidents is this replica's copy of the journal's. An incident is never changed
// in place, so readers need no lock.
type incidents struct {
	journal *journal.Journal
	log     *zap.Logger
	view    atomic.Pointer[incidentView]

	// mu is held from deciding on a change until it is stored.
	mu                   sync.Mutex
	byID                 map[string]*tidemarkv1.Incident
	after                change.Micros
	standingRead, purged time.Time
}

func newIncidents(j *journal.Journal, log *zap.Logger) *incidents {
	in := &incidents{journal: j, log: run.Sparing(log), byID: map[string]*tidemarkv1.Incident{}}
	in.view.Store(new(incidentView{healed: map[sourceTable][]stretch{}}.with(nil, nil)))
	return in
}

func (in *incidents) all() []*tidemarkv1.Incident      { return in.view.Load().all() }
func (in *incidents) standing() []*tidemarkv1.Incident { return in.view.Load().standing }
func (in *incidents) refreshed() time.Time             { return in.view.Load().refreshed }

// open returns the open incidents that satisfy keep.
func (in *incidents) open(keep func(*tidemarkv1.Incident) bool) []*tidemarkv1.Incident {
	return slices.DeleteFunc(slices.Clone(in.standing()), func(i *tidemarkv1.Incident) bool { return i.GetState() != stateOpen || keep != nil && !keep(i) })
}

// refresh takes in what other replicas have stored.
func (in *incidents) refresh(ctx context.Context) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.refreshLocked(ctx, standingPeriod)
}

func (in *incidents) refreshLocked(ctx context.Context, standingAge time.Duration) error {
	if err := in.refreshStanding(ctx, standingAge); err != nil {
		return err
	}
	asked := time.Now()
	var stored []*tidemarkv1.Incident
	next, err := in.journal.Incidents(ctx, in.after, func(i *tidemarkv1.Incident) {
		// A start reads all that there ever were.
		if !isForgotten(i) || in.byID[i.GetId()] != nil {
			stored = append(stored, i)
		}
	})
	if err == nil {
		in.after = next
		in.merge(stored, asked)
	}
	return err
}

func (in *incidents) merge(newer []*tidemarkv1.Incident, refreshed time.Time) {
	view, changed := *in.view.Load(), map[string]*tidemarkv1.Incident{}
	for _, i := range newer {
		old := in.byID[i.GetId()]
		if old == nil || cmp.Or(cmp.Compare(i.GetLastGsn(), old.GetLastGsn()), i.GetUpdated().AsTime().Compare(old.GetUpdated().AsTime())) > 0 {
			changed[i.GetId()] = i
		}
	}
	if len(changed) > 0 {
		view = view.with(changed, in.byID)
		maps.Copy(in.byID, changed)
	}
	if time.Since(in.purged) > mergedShownFor {
		maps.DeleteFunc(in.byID, func(_ string, i *tidemarkv1.Incident) bool { return isForgotten(i) })
		in.purged = time.Now()
	}
	view.refreshed = refreshed
	in.view.Store(&view)
}

// subject is what incidents share if one can stand for another.
type subject struct {
	source, stage, kind string
	epoch               uint64
	name                change.Name
}

func subjectOf(i *tidemarkv1.Incident) subject {
	s := subject{i.GetSource(), i.GetStage(), i.GetKind(), i.GetEpoch(), audit.NameOf(i)}
	if isDamage(i) { // its kind depends on what else is in the span
		s.kind = ""
	}
	return s
}

func (in *incidents) bySubject() map[subject][]*tidemarkv1.Incident {
	groups := map[subject][]*tidemarkv1.Incident{}
	for _, i := range in.standing() {
		groups[subjectOf(i)] = append(groups[subjectOf(i)], i)
	}
	return groups
}

// covered reports whether known incidents account for a finding. Replicas cut the
// ledger into different spans, and so can report the same damage in different pieces.
func covered(i *tidemarkv1.Incident, known []*tidemarkv1.Incident) bool {
	has := func(gsn uint64) bool {
		return slices.ContainsFunc(known, func(k *tidemarkv1.Incident) bool { return k.GetFirstGsn() <= gsn && gsn <= k.GetLastGsn() })
	}
	// A gap can fall between two changes, and so share its gsn with another.
	if i.GetKind() == kindGap && !slices.ContainsFunc(known, func(k *tidemarkv1.Incident) bool {
		return micros(k.GetFirstTime()) <= micros(i.GetFirstTime()) && micros(i.GetLastTime()) <= micros(k.GetLastTime())
	}) {
		return false
	}
	if len(i.GetShards()) > 0 && slices.ContainsFunc(i.GetShards(), func(shard *tidemarkv1.TableName) bool {
		return !slices.ContainsFunc(known, func(k *tidemarkv1.Incident) bool {
			return k.GetLastGsn() >= i.GetFirstGsn() && (len(k.GetShards()) == 0 || hasShard(k.GetShards(), audit.NameOf(shard)))
		})
	}) {
		return false
	}
	estimated := isDamage(i) && !i.GetRepairable() // so its range is wider than the damage
	return unaccounted(i, known) == 0 && (estimated || has(i.GetFirstGsn()) && has(i.GetLastGsn()))
}

// unaccounted returns how many damaged rows a finding has beyond those known in its range.
func unaccounted(i *tidemarkv1.Incident, known []*tidemarkv1.Incident) uint64 {
	rows := i.GetDamagedRows()
	for _, k := range known {
		if k.GetFirstGsn() <= i.GetLastGsn() && i.GetFirstGsn() <= k.GetLastGsn() {
			rows -= min(rows, k.GetDamagedRows())
		}
	}
	return rows
}

// unknown drops the findings that standing incidents already cover.
func (in *incidents) unknown(found []*tidemarkv1.Incident) []*tidemarkv1.Incident {
	known := in.bySubject()
	return slices.DeleteFunc(found, func(i *tidemarkv1.Incident) bool { return covered(i, known[subjectOf(i)]) })
}

// raise stores findings. Damage opens an incident each time; anything else that
// happens again widens the one that is open.
func (in *incidents) raise(ctx context.Context, found []*tidemarkv1.Incident) error {
	return in.raiseFound(ctx, &findings{incidents: found})
}

// raiseFound is raise, but leaves alone an incident whose healing has begun.
func (in *incidents) raiseFound(ctx context.Context, found *findings) error {
	if len(found.incidents) == 0 {
		return nil
	}
	return in.revise(ctx, func() []*tidemarkv1.Incident { return in.admit(found) })
}

// admit returns the incidents that findings open or widen. It needs mu.
func (in *incidents) admit(found *findings) []*tidemarkv1.Incident {
	known, changed := in.bySubject(), map[string]*tidemarkv1.Incident{}
	for _, i := range found.incidents {
		same := known[subjectOf(i)]
		if covered(i, append(in.healedAround(i), same...)) {
			continue
		}
		if i.GetState() == "" {
			i.State = stateOpen
		}
		in.applyStanding(i)
		if at := toWiden(same, i, found.begun[i]); at >= 0 {
			same[at] = widened(same[at], i)
			changed[same[at].GetId()] = same[at]
			continue
		}
		// Replicas that find the same thing give it the same id.
		i.Id = fmt.Sprintf("%012x", xxh3.HashString(fmt.Sprint(subjectOf(i), i.GetFirstGsn(), i.GetLastGsn(), micros(i.GetFirstTime()), i.GetDamagedRows(), shardNames(i)))>>16)
		i.Opened, i.DamagedRows = timestamppb.Now(), unaccounted(i, same)
		known[subjectOf(i)], changed[i.GetId()] = append(same, i), i
		in.log.Error("incident: "+i.GetKind(), zap.String("id", i.GetId()), zap.String("source", i.GetSource()), zap.String("stage", i.GetStage()),
			zap.Stringer("table", audit.NameOf(i)), zap.Uint64("first_gsn", i.GetFirstGsn()), zap.String("detail", i.GetDetail()))
	}
	return slices.Collect(maps.Values(changed))
}

func shardNames(i *tidemarkv1.Incident) (names []change.Name) {
	for _, shard := range i.GetShards() {
		names = append(names, audit.NameOf(shard))
	}
	return names
}

// healedAround returns the healed incidents that may cover a finding, which a replica makes again when it is behind.
func (in *incidents) healedAround(i *tidemarkv1.Incident) (around []*tidemarkv1.Incident) {
	for _, st := range slices.Backward(in.view.Load().healed[sourceTable{i.GetSource(), audit.NameOf(i)}]) {
		if st.healed >= micros(i.GetFirstTime()) && subjectOf(st.incident) == subjectOf(i) {
			around = append(around, st.incident)
		}
	}
	return around
}

// toWiden returns which of its subject's incidents is to take in a finding, or -1.
// begun is where the last snapshot of the subject's tables had begun by then.
func toWiden(same []*tidemarkv1.Incident, i *tidemarkv1.Incident, begun position) int {
	last, open := -1, 0
	for n, k := range same {
		alike := k.GetState() == i.GetState() && (k.GetState() == stateOpen || k.GetStanding() != "" && k.GetStanding() == i.GetStanding() && k.GetNote() == i.GetNote())
		if alike && k.GetFirstGsn() <= i.GetFirstGsn() && !isDamage(i) {
			last, open = n, open+1
		}
	}
	if last >= 0 && open < maxOpen && isHealable(i) && !begun.before(needOf(same[last])) && needOf(same[last]).before(needOf(i)) {
		return -1
	}
	return last
}

// widened returns a copy of one incident that covers another too.
func widened(i, other *tidemarkv1.Incident) *tidemarkv1.Incident {
	wider := proto.CloneOf(i)
	wider.LastGsn, wider.SnapshotAfterGsn = max(i.GetLastGsn(), other.GetLastGsn()), max(i.GetSnapshotAfterGsn(), other.GetSnapshotAfterGsn())
	wider.FirstTime = timestamp(min(micros(i.GetFirstTime()), micros(other.GetFirstTime())))
	wider.LastTime = timestamp(max(micros(i.GetLastTime()), micros(other.GetLastTime())))
	if wider.Shards = withShards(wider.GetShards(), other.GetShards()...); len(i.GetShards()) == 0 || len(other.GetShards()) == 0 {
		wider.Shards = nil
	}
	return wider
}

// revise stores the changed copies that decide, if given, makes of the latest incidents.
func (in *incidents) revise(ctx context.Context, decide func() []*tidemarkv1.Incident) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.refreshLocked(ctx, 0); err != nil || decide == nil {
		return err
	}
	return in.store(ctx, decide())
}

// update stores changed copies of incidents.
func (in *incidents) update(ctx context.Context, changed []*tidemarkv1.Incident) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.store(ctx, changed)
}

func (in *incidents) store(ctx context.Context, changed []*tidemarkv1.Incident) error {
	for _, i := range changed { // later than the last state, whatever the replicas' clocks say
		i.Updated = timestamp(max(change.MicrosOf(time.Now()), micros(in.byID[i.GetId()].GetUpdated())+1))
	}
	if err := in.journal.SaveIncidents(ctx, changed); err != nil {
		return err
	}
	in.merge(changed, in.refreshed())
	return nil
}

// timestamp leaves zero unset.
func timestamp(m change.Micros) *timestamppb.Timestamp {
	if m == 0 {
		return nil
	}
	return timestamppb.New(m.Time())
}

func micros(t *timestamppb.Timestamp) change.Micros { return change.MicrosOf(t.AsTime()) }
