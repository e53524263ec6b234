package mirror

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// mark is a place in one source's stream.
type mark struct{ Epoch, GSN uint64 }

func (m mark) compare(other mark) int {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.GSN, other.GSN))
}

func later(a, b mark) mark {
	if a.compare(b) < 0 {
		return b
	}
	return a
}

// sql returns the mark as the stored column `version` has it.
func (m mark) sql() string {
	return fmt.Sprintf("(bitShiftLeft(toUInt128(%d), 64) + %d)", m.Epoch, m.GSN)
}

// moment is a change, or the place of something that the ledger reports.
type moment struct {
	mark
	UOW              uint64
	Time, CommitTime change.Micros
	Op               change.Op
}

// tableState is what is known of one logical table. Every name and number in it
// follows from the stream alone, so two loaders that overlap write the same rows.
type tableState struct {
	Name change.Name
	// Storage is the UUID of the table beneath the views, and Order the types of the
	// key columns that it is sorted by.
	Storage string          `json:",omitempty"`
	Order   []change.Column `json:",omitempty"`
	Layouts map[uint64]*layout
	// Shards has those that have ended too, until their rows expire.
	Shards []*shard
	// Since has, by source, the place from which no change has been missed.
	Since map[string]mark
	// Start is the first instant that was followed.
	Start change.Micros
	// Partial says that rows may lack values.
	Partial                   bool          `json:",omitempty"`
	ChangesFrom, VersionsFrom change.Micros `json:",omitempty"`

	described *Table
}

func newTableState(name change.Name, start change.Micros) *tableState {
	return &tableState{Name: name, Layouts: map[uint64]*layout{}, Since: map[string]mark{}, Start: start}
}

func (t *tableState) clone() *tableState {
	copied := new(tableState)
	_ = json.Unmarshal([]byte(encode(t)), copied) // it was just encoded
	return copied
}

// shard is one life of one physical table. Another begins when it is created
// again or renamed, or when its rows get other keys.
type shard struct {
	ID     uint64
	Source string
	Name   change.Name
	// Born is zero if the table is older than the mirror.
	Born change.Micros `json:",omitempty"`
	End  *moment       `json:",omitempty"`
	// Eras are its layouts, oldest first.
	Eras []era

	// Need is the place from which a snapshot would make it whole.
	Need *mark `json:",omitempty"`
	// Filled is where the last snapshot that it needed began.
	Filled mark `json:",omitzero"`
	// Doubt is the period that has not ended in which its rows are not proved.
	Doubt  *doubt  `json:",omitempty"`
	Doubts []doubt `json:",omitempty"`
	// Reading says that a snapshot is running.
	Reading bool `json:",omitempty"`
	// Unseen says that all that is wrong with it is the rows that the stream has not
	// had yet. Once a snapshot runs, such a row is known to have held since Watched.
	Unseen  bool          `json:",omitempty"`
	Watched change.Micros `json:",omitempty"`
	// Redos are the snapshots that found rows there already.
	Redos []redo `json:",omitempty"`
}

type era struct {
	From   change.Micros
	Layout uint64
}

// doubt is a period, From up to but not including To.
type doubt struct {
	From, To change.Micros
	Reason   string
	// After is the place from which a snapshot ends it.
	After mark
	// Blind says that DDL may have been missed too.
	Blind bool `json:",omitempty"`
}

// redo says that from Done on, MySQL no longer had the rows last written at or before Begin.
type redo struct {
	Begin mark
	Done  change.Micros
}

// live returns the shard that has a name now, or nil.
func (t *tableState) live(source string, name change.Name) *shard {
	for _, s := range t.Shards {
		if s.End == nil && s.Name == name && s.Source == source {
			return s
		}
	}
	return nil
}

// isFedBy reports whether a table, which may be nil, has or had a shard of a source.
func (t *tableState) isFedBy(source string) bool {
	return t != nil && slices.ContainsFunc(t.Shards, func(s *shard) bool { return s.Source == source })
}

// within returns the live shards that a notice concerns: one, or a database's, or a source's.
func (t *tableState) within(source string, name change.Name) (shards []*shard) {
	for _, s := range t.Shards {
		if s.End == nil && s.Source == source && (name.Database == "" || name.Database == s.Name.Database && (name.Table == "" || name.Table == s.Name.Table)) {
			shards = append(shards, s)
		}
	}
	return shards
}

// begin adds a shard that has no rows.
func (t *tableState) begin(source string, name change.Name, at moment) *shard {
	s := &shard{ID: xxh3.HashString(encode([]any{source, name, at.mark})), Source: source, Name: name, Born: at.Time}
	t.Shards = append(t.Shards, s)
	return s
}

// meet returns a live shard, which if it is news has rows that the stream has not had.
func (t *tableState) meet(source string, name change.Name) *shard {
	if s := t.live(source, name); s != nil {
		return s
	}
	var last moment
	for _, s := range t.Shards {
		if s.Name == name && s.Source == source {
			last = *s.End
			last.Epoch++ // so that its id differs from that of a shard which began at that very change
		}
	}
	s := t.begin(source, name, last)
	s.need(t.Since[source], last.Time, "its first snapshot was not done")
	s.Unseen = true
	return s
}

// layout returns the present one, or zero.
func (s *shard) layout() uint64 {
	if len(s.Eras) == 0 {
		return 0
	}
	return s.Eras[len(s.Eras)-1].Layout
}

// layoutAt returns the first one for an instant before any was known.
func (s *shard) layoutAt(at change.Micros) (id uint64) {
	for i, e := range s.Eras {
		if i == 0 || e.From <= at {
			id = e.Layout
		}
	}
	return id
}

func (s *shard) existedAt(at change.Micros) bool {
	return s.Born <= at && (s.End == nil || at < s.End.Time)
}

func (s *shard) isBlind() bool { return s.Doubt != nil && s.Doubt.Blind }

// distrust notes that the rows may be wrong from an instant on.
func (s *shard) distrust(after mark, from change.Micros, reason string) {
	if s.Doubt == nil {
		s.Doubt = &doubt{From: from, Reason: reason}
	}
	s.Doubt.From, s.Doubt.After = min(s.Doubt.From, from), later(s.Doubt.After, after)
	s.Unseen, s.Watched = false, 0
}

// need is distrust for what only the mirror knows of, and so must ask to have mended.
func (s *shard) need(after mark, from change.Micros, reason string) {
	s.distrust(after, from, reason)
	if s.Need != nil {
		after = later(*s.Need, after)
	}
	s.Need = &after
}

// trust notes that the rows are right from an instant on.
func (s *shard) trust(from change.Micros) {
	if d := s.Doubt; d != nil && d.From < from {
		s.Doubts = append(s.Doubts, doubt{From: d.From, To: from, Reason: d.Reason})
	}
	s.Need, s.Doubt, s.Unseen, s.Watched = nil, nil, false, 0
}

// end leaves an open doubt open for as long as the shard lived.
func (s *shard) end(at moment) { s.End, s.Reading = &at, false }

// snapshotDone takes in a snapshot that read the whole table.
func (s *shard) snapshotDone(begin mark, done change.Micros) {
	if !s.Unseen {
		s.Redos = append(s.Redos, redo{begin, done})
	}
	if s.Need != nil && begin.compare(*s.Need) >= 0 {
		s.Need, s.Filled = nil, begin
	}
	if s.Doubt != nil && begin.compare(s.Doubt.After) >= 0 {
		s.trust(cmp.Or(s.Watched, done))
	}
}

// goneUpTo returns the place at or before which a row that was last written is
// one that MySQL no longer had at an instant.
func (s *shard) goneUpTo(at change.Micros) (upTo mark) {
	for _, r := range s.Redos {
		if r.Done <= at {
			upTo = r.Begin
		}
	}
	return upTo
}

// forget drops what concerns only instants before a time.
func (s *shard) forget(before change.Micros) {
	s.Doubts = slices.DeleteFunc(s.Doubts, func(d doubt) bool { return d.To <= before })
	for len(s.Redos) > 1 && s.Redos[1].Done <= before {
		s.Redos = s.Redos[1:]
	}
}
