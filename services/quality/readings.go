package quality

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// keptReadings is how many of a shard's finished snapshots are remembered.
const keptReadings = 8

// position is a place in a source's stream.
type position struct{ epoch, gsn uint64 }

// at returns the position of a checkpoint, a point or the like.
func at(m interface {
	GetEpoch() uint64
	GetGsn() uint64
},
) position {
	return position{m.GetEpoch(), m.GetGsn()}
}

func (p position) before(other position) bool {
	return cmp.Or(cmp.Compare(p.epoch, other.epoch), cmp.Compare(p.gsn, other.gsn)) < 0
}

// later returns the later of two points, either of which may be nil.
func later(a, b *tidemarkv1.Point) *tidemarkv1.Point {
	if a == nil || at(a).before(at(b)) || at(a) == at(b) && a.GetTime() < b.GetTime() {
		return b
	}
	return a
}

func tableName(name change.Name) *tidemarkv1.TableName {
	return &tidemarkv1.TableName{Database: name.Database, Table: name.Table}
}

func beginOf(r *tidemarkv1.Reading) position {
	return position{r.GetEpoch(), r.GetSnapshot().GetBeginGsn()}
}

func endOf(r *tidemarkv1.Reading) *tidemarkv1.Point {
	return &tidemarkv1.Point{Epoch: r.GetEpoch(), Gsn: r.GetSnapshot().GetEndGsn(), Time: r.GetSnapshot().GetEndTime()}
}

func isRunning(r *tidemarkv1.Reading) bool {
	return r.GetSnapshot().GetState() == tidemarkv1.Snapshot_STATE_RUNNING
}

// lastDone returns a shard's latest finished snapshot, or nil.
func lastDone(r *tidemarkv1.ShardReadings) *tidemarkv1.Reading {
	if done := r.GetDone(); len(done) > 0 {
		return done[len(done)-1]
	}
	return nil
}

// unswept returns the snapshot whose sweep is due, or nil. That sweep serves the earlier ones too.
func unswept(r *tidemarkv1.ShardReadings) *tidemarkv1.Reading {
	if last := lastDone(r); last.GetSweep() == nil {
		return last
	}
	return nil
}

func (s *source) readingsOf(shard change.Name) *tidemarkv1.ShardReadings {
	if s.readings[shard] == nil {
		s.readings[shard] = &tidemarkv1.ShardReadings{Shard: tableName(shard)}
	}
	return s.readings[shard]
}

// absence returns where a snapshot found that a table is gone, or nil if it may exist.
func (s *source) absence(shard change.Name) *tidemarkv1.Point {
	if s.shapes[shard] != nil {
		return nil
	}
	return s.readings[shard].GetAbsent()
}

// file keeps unfinished up to date after a change to a shard's readings.
func (s *source) file(r *tidemarkv1.ShardReadings) {
	if shard := audit.NameOf(r.GetShard()); len(r.GetPending()) > 0 || unswept(r) != nil {
		s.unfinished[shard] = r
	} else {
		delete(s.unfinished, shard)
	}
}

func (s *source) restoreReadings(stored *tidemarkv1.Progress) {
	s.queueUnknown = stored.GetQueueUnknown()
	for name, t := range s.published.tables {
		if len(t.GetPartials()) > 0 {
			s.partial[name] = true
		}
	}
	for _, r := range stored.GetReadings() {
		s.readings[audit.NameOf(r.GetShard())] = r
		s.file(r)
		for _, one := range slices.Concat(r.GetDone(), r.GetPending()) {
			s.noteBegin(one.GetEpoch(), one.GetSnapshot())
		}
	}
}

// replacesQueue reports whether the snapshots that an entry does not mention are over.
func (e entry) replacesQueue() bool {
	cp := e.GetCheckpoint()
	return e.GetAllSnapshots() || cp.GetRetired() != 0 || e.before != nil && e.before.GetEpoch() != cp.GetEpoch()
}

// followsUnread reports whether entries before this one expired unread.
func (e entry) followsUnread() bool {
	return e.GetFirstGsn() != 1 && (e.before.GetEpoch() != e.GetCheckpoint().GetEpoch() || e.GetFirstGsn() != e.before.GetGsn()+1)
}

// cancelledByOperator tells a request to cancel, which the same entry answers,
// from the end of a snapshot whose table is gone.
func (e entry) cancelledByOperator() map[change.Name]bool {
	shards := map[change.Name]bool{}
	for _, a := range e.GetAnswers() {
		if !strings.HasPrefix(a.GetRequest(), requestPrefix) {
			for _, shard := range a.GetShards() {
				shards[audit.NameOf(shard)] = true
			}
		}
	}
	return shards
}

// isFirst reports whether the stream lacks some of a table's rows until a snapshot is done.
func (s *source) isFirst(report *tidemarkv1.Snapshot) bool {
	shard := audit.NameOf(report.GetShard())
	r := s.readings[shard]
	return report.GetFirst() || r.GetUnread() || !isHealing(report) && s.broughtIn(shard) > change.Micros(lastDone(r).GetSnapshot().GetEndTime())
}

// broughtIn returns when the present rules took effect, if they gave a shard to its logical table, or else zero.
func (s *source) broughtIn(shard change.Name) change.Micros {
	n := len(s.periods)
	if n < 2 {
		return 0
	}
	if before, now := s.periods[n-2].filter, s.periods[n-1].filter; before.Match(shard) && before.Shards.Logical(shard) == now.Shards.Logical(shard) {
		return 0
	}
	return change.Micros(s.periods[n-1].GetSince())
}

// abandoned returns the snapshots that an entry ends unfinished, although their tables
// may still exist and the stream lacks some of their rows.
func (s *source) abandoned(e entry) (lost []*tidemarkv1.Snapshot) {
	cancelled, mentioned := e.cancelledByOperator(), map[change.Name]bool{}
	for _, report := range e.GetSnapshots() {
		shard := audit.NameOf(report.GetShard())
		if mentioned[shard] = true; report.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED && cancelled[shard] && (s.isFirst(report) || s.readings[shard].GetEmptied()) {
			lost = append(lost, report)
		}
	}
	if !e.replacesQueue() {
		return lost
	}
	for shard, r := range s.unfinished {
		i := slices.IndexFunc(r.GetPending(), func(p *tidemarkv1.Reading) bool { return p.GetFirst() || r.GetEmptied() })
		if i >= 0 && (!mentioned[shard] || e.GetCheckpoint().GetRetired() != 0) {
			lost = append(lost, r.GetPending()[i].GetSnapshot())
		}
	}
	return lost
}

// noteSnapshots takes in what an entry says of snapshots, and reports whether that names a new table.
func (s *source) noteSnapshots(e entry) (grew bool) {
	cp := e.GetCheckpoint()
	s.queueUnknown = (s.queueUnknown || e.followsUnread()) && !e.replacesQueue() && len(cp.GetSnapshots().GetRunning()) > 0
	if !e.GetAllShapes() {
		s.noteNamed(e.GetShapes())
	}
	for _, report := range s.abandoned(e) {
		s.readingsOf(audit.NameOf(report.GetShard())).Unread = true
	}
	earlier := map[change.Name][]*tidemarkv1.Reading{}
	if e.replacesQueue() {
		for shard, r := range s.unfinished {
			earlier[shard], r.Pending = r.GetPending(), nil
			r.Unread = r.GetUnread() || slices.ContainsFunc(earlier[shard], (*tidemarkv1.Reading).GetFirst)
			s.file(r)
		}
	}
	if cp.GetRetired() != 0 {
		clear(s.unfinished)
		return false
	}
	cancelled := e.cancelledByOperator()
	for _, report := range slices.Concat(e.GetSnapshots(), cp.GetSnapshots().GetRunning()) {
		shard := audit.NameOf(report.GetShard())
		if _, known := s.shapes[shard]; !known {
			grew = s.noteShapes([]*tidemarkv1.Shape{{Shards: []*tidemarkv1.TableName{report.GetShard()}}}, false)
		}
		s.published.table(audit.NameOf(report.GetTable()))
		r := s.readingsOf(shard)
		s.noteReport(e, r, report, earlier[shard], cancelled[shard])
		s.file(r)
	}
	for _, report := range cp.GetSnapshots().GetRunning() {
		// Only a table with no key is read without ranges, and a TRUNCATE came before its rows.
		if report.GetRows() > 0 && len(report.GetRanges()) == 0 {
			s.readingsOf(audit.NameOf(report.GetShard())).Emptied = true
		}
	}
	return grew
}

// noteNamed forgets that tables were absent, as one whose shape is unknown may have been created.
func (s *source) noteNamed(shapes []*tidemarkv1.Shape) {
	for _, reported := range shapes {
		for _, shard := range reported.GetShards() {
			if r := s.readings[audit.NameOf(shard)]; r != nil {
				r.Absent = nil
			}
		}
	}
}

func (s *source) noteReport(e entry, r *tidemarkv1.ShardReadings, report *tidemarkv1.Snapshot, earlier []*tidemarkv1.Reading, byOperator bool) {
	reading := &tidemarkv1.Reading{Snapshot: proto.CloneOf(report), Epoch: e.GetCheckpoint().GetEpoch(), First: s.isFirst(report), BeganAt: e.GetPublished()}
	reading.Snapshot.Ranges, reading.Snapshot.KeyOrder = nil, ""
	same := func(other *tidemarkv1.Reading) bool {
		return other.GetEpoch() == reading.GetEpoch() && other.GetSnapshot().GetNumber() == report.GetNumber()
	}
	for _, old := range slices.Concat(earlier, r.GetPending()) {
		if same(old) && isRunning(old) && old.GetSnapshot().GetBeginTime() == report.GetBeginTime() {
			reading.BeganAt = old.GetBeganAt()
		}
	}
	r.Pending, r.LastNumber, r.Absent = slices.DeleteFunc(r.GetPending(), same), report.GetNumber(), nil
	switch state := report.GetState(); {
	case state == tidemarkv1.Snapshot_STATE_DONE:
		reading.EndedAt = e.GetPublished()
		s.noteDone(r, reading)
	case state != tidemarkv1.Snapshot_STATE_CANCELLED:
		r.Pending = append(r.Pending, reading)
	case byOperator:
		r.Cancelled = endOf(reading)
	default: // the table that it was to read is gone, and so are the rows that were to be removed
		r.Done = slices.DeleteFunc(r.GetDone(), func(old *tidemarkv1.Reading) bool { return old.GetSweep() == nil })
		if r.Unread, r.Emptied, r.Refusal = false, false, ""; s.shapes[audit.NameOf(r.GetShard())] == nil {
			r.Absent = endOf(reading)
		}
	}
}

func (s *source) noteDone(r *tidemarkv1.ShardReadings, reading *tidemarkv1.Reading) {
	r.Done, r.Unread, r.Emptied, r.Refusal = append(r.Done, reading), false, false, ""
	if len(r.GetDone()) > keptReadings {
		r.Done = forgetOne(r.GetDone())
	}
	snapshot := reading.GetSnapshot()
	table, err := change.ParseTable(snapshot.GetDefinition())
	// A table with no key is emptied before it is read.
	keyless := err == nil && len(table.Key) == 0
	if keyless || snapshot.GetFirst() && len(r.GetDone()) == 1 && !s.published.wasUnlogged(audit.NameOf(snapshot.GetTable())) {
		s.settle(r, &tidemarkv1.Sweep{Epoch: reading.GetEpoch(), Number: snapshot.GetNumber(), End: endOf(reading), BeganAt: reading.GetEndedAt(), EndedAt: reading.GetEndedAt()})
	} else if sweep := s.sweeps[audit.NameOf(r.GetShard())]; sweep != nil { // another replica is ahead
		s.settle(r, sweep)
	}
}

// forgetOne drops the oldest snapshot that healed something, as its incident goes on
// withholding those instants. Failing that, the second stands in for the first.
func forgetOne(done []*tidemarkv1.Reading) []*tidemarkv1.Reading {
	for i, r := range done[:len(done)/2] {
		if isHealing(r.GetSnapshot()) && !r.GetFirst() {
			return slices.Delete(done, i, i+1)
		}
	}
	done[1].First, done[1].Snapshot.QueuedTime = done[0].GetFirst() || done[1].GetFirst(), done[0].GetSnapshot().GetQueuedTime()
	return done[1:]
}

// settle gives a sweep to the snapshots that it serves.
func (s *source) settle(r *tidemarkv1.ShardReadings, sweep *tidemarkv1.Sweep) {
	for _, done := range r.GetDone() {
		if done.GetSweep() == nil && !(position{sweep.GetEpoch(), sweep.GetNumber()}).before(position{done.GetEpoch(), done.GetSnapshot().GetNumber()}) {
			done.Sweep, done.Snapshot.Definition = sweep, nil
		}
	}
	s.file(r)
}

// wasUnlogged reports whether a table's rows may ever have changed without row events.
func (p *progress) wasUnlogged(name change.Name) bool {
	return slices.ContainsFunc(enclosing(name), func(n change.Name) bool { return p.tables[n].GetUnlogged() })
}

// enclosing returns a table, its database and its source.
func enclosing(name change.Name) []change.Name {
	return []change.Name{name, {Database: name.Database}, {}}
}
