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
	kindLate       = "late"
	kindDelay      = "delay"

	stateOpen         = "open"
	stateAcknowledged = "acknowledged"
	stateResolved     = "resolved"

	resolvedShownFor = 30 * 24 * time.Hour
)

// incidents is this replica's copy of the journal's. An incident is never changed
// in place, so readers need no lock.
type incidents struct {
	journal *journal.Journal
	log     *zap.Logger
	view    atomic.Pointer[incidentView]

	// mu is held from deciding on a change until it is stored.
	mu    sync.Mutex
	byID  map[string]*tidemarkv1.Incident
	after change.Micros
}

type incidentView struct {
	// all is oldest first, and standing has those of them that are not resolved.
	all, standing []*tidemarkv1.Incident
	refreshed     time.Time
}

func newIncidents(j *journal.Journal, log *zap.Logger) *incidents {
	in := &incidents{journal: j, log: run.Sparing(log), byID: map[string]*tidemarkv1.Incident{}}
	in.view.Store(new(incidentView))
	return in
}

func (in *incidents) all() []*tidemarkv1.Incident      { return in.view.Load().all }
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
	return in.refreshLocked(ctx)
}

func (in *incidents) refreshLocked(ctx context.Context) error {
	asked := time.Now()
	stored, next, err := in.journal.Incidents(ctx, in.after)
	if err == nil {
		in.after = next
		in.merge(stored, asked)
	}
	return err
}

func (in *incidents) merge(newer []*tidemarkv1.Incident, refreshed time.Time) {
	view, changed := *in.view.Load(), false
	for _, i := range newer {
		old := in.byID[i.GetId()]
		if old == nil || cmp.Or(cmp.Compare(i.GetLastGsn(), old.GetLastGsn()), i.GetUpdated().AsTime().Compare(old.GetUpdated().AsTime())) > 0 {
			in.byID[i.GetId()], changed = i, true
		}
	}
	if changed {
		maps.DeleteFunc(in.byID, func(_ string, i *tidemarkv1.Incident) bool {
			return i.GetState() == stateResolved && time.Since(i.GetUpdated().AsTime()) > resolvedShownFor
		})
		view.all = slices.SortedFunc(maps.Values(in.byID), func(a, b *tidemarkv1.Incident) int {
			return cmp.Or(cmp.Compare(micros(a.GetFirstTime()), micros(b.GetFirstTime())), cmp.Compare(a.GetId(), b.GetId()))
		})
		view.standing = slices.DeleteFunc(slices.Clone(view.all), func(i *tidemarkv1.Incident) bool { return i.GetState() == stateResolved })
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
	if len(found) == 0 {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.refreshLocked(ctx); err != nil {
		return err
	}
	known, changed := in.bySubject(), map[string]*tidemarkv1.Incident{}
	for _, i := range found {
		same := known[subjectOf(i)]
		at := slices.IndexFunc(same, func(k *tidemarkv1.Incident) bool {
			return k.GetState() == stateOpen && k.GetFirstGsn() <= i.GetFirstGsn()
		})
		switch {
		case covered(i, same):
			continue
		case at >= 0 && !isDamage(i):
			wider := proto.CloneOf(same[at])
			wider.LastGsn = max(wider.GetLastGsn(), i.GetLastGsn())
			wider.FirstTime = timestamp(min(micros(wider.GetFirstTime()), micros(i.GetFirstTime())))
			wider.LastTime = timestamp(max(micros(wider.GetLastTime()), micros(i.GetLastTime())))
			i, same[at] = wider, wider
		default:
			// Replicas that find the same thing give it the same id.
			i.Id = fmt.Sprintf("%012x", xxh3.HashString(fmt.Sprint(subjectOf(i), i.GetFirstGsn(), i.GetLastGsn(), micros(i.GetFirstTime()), i.GetDamagedRows()))>>16)
			i.State, i.Opened, i.DamagedRows = stateOpen, timestamppb.Now(), unaccounted(i, same)
			known[subjectOf(i)] = append(same, i)
			in.log.Error("incident: "+i.GetKind(), zap.String("id", i.GetId()), zap.String("source", i.GetSource()), zap.String("stage", i.GetStage()),
				zap.Stringer("table", audit.NameOf(i)), zap.Uint64("first_gsn", i.GetFirstGsn()), zap.String("detail", i.GetDetail()))
		}
		changed[i.GetId()] = i
	}
	return in.store(ctx, slices.Collect(maps.Values(changed)))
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
