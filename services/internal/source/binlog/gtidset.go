package binlog

import (
	"slices"
	"sort"
)

// GTIDSet is a set of GTIDs. MariaDB logs only the highest number of each
// server in each domain, so there a GTID brings with it all the lower ones of
// its domain and server. The zero value is empty; copy a set with Clone.
type GTIDSet struct {
	origins []origin // in order, and none without runs
}

// origin holds the GTIDs that differ only in their numbers.
type origin struct {
	name GTID
	runs []run // in order, with gaps between them
}

type run struct{ first, last uint64 }

// NewGTIDSet returns an empty set.
func NewGTIDSet() *GTIDSet { return new(GTIDSet) }

// Empty reports whether s has no GTID.
func (s *GTIDSet) Empty() bool { return len(s.origins) == 0 }

// Reset empties s, and keeps its memory.
func (s *GTIDSet) Reset() { s.origins = s.origins[:0] }

// Clone returns a copy that shares nothing with s.
func (s *GTIDSet) Clone() *GTIDSet {
	clone := &GTIDSet{slices.Clone(s.origins)}
	for i := range clone.origins {
		clone.origins[i].runs = slices.Clone(clone.origins[i].runs)
	}
	return clone
}

// Add adds a GTID, unless it is anonymous.
func (s *GTIDSet) Add(g GTID) {
	if !g.Anonymous() {
		s.add(&g, run{g.Number, g.Number})
	}
}

// Union adds every GTID of other to s.
func (s *GTIDSet) Union(other *GTIDSet) {
	for i := range other.origins {
		for _, r := range other.origins[i].runs {
			s.add(&other.origins[i].name, r)
		}
	}
}

// Subtract removes every GTID of other from s. One of MariaDB's entries goes
// if other covers it, and otherwise stays whole.
func (s *GTIDSet) Subtract(other *GTIDSet) {
	for i := range s.origins {
		o := &s.origins[i]
		if taken := other.runsOf(&o.name); !o.name.MariaDB || covers(taken, o.runs[0]) {
			o.runs = without(o.runs, taken)
		}
	}
	s.origins = slices.DeleteFunc(s.origins, func(o origin) bool { return len(o.runs) == 0 })
}

// Has reports whether g is in s. An anonymous GTID is in no set.
func (s *GTIDSet) Has(g GTID) bool { return covers(s.runsOf(&g), run{g.Number, g.Number}) }

// HasUpTo is Has for a set that stands for a position: one of MariaDB's GTIDs
// counts if its domain has got that far, on whichever server.
func (s *GTIDSet) HasUpTo(g GTID) bool {
	if !g.MariaDB || g.Anonymous() {
		return s.Has(g)
	}
	return s.reaches(g.Domain, g.Number)
}

// Contains reports whether s has every GTID of other.
func (s *GTIDSet) Contains(other *GTIDSet) bool {
	return !slices.ContainsFunc(other.origins, s.lacks)
}

// ContainsUpTo is to Contains as HasUpTo is to Has.
func (s *GTIDSet) ContainsUpTo(other *GTIDSet) bool {
	return !slices.ContainsFunc(other.origins, func(o origin) bool {
		if o.name.MariaDB {
			return !s.reaches(o.name.Domain, o.runs[0].last)
		}
		return s.lacks(o)
	})
}

func (s *GTIDSet) lacks(o origin) bool {
	runs := s.runsOf(&o.name)
	return slices.ContainsFunc(o.runs, func(r run) bool { return !covers(runs, r) })
}

func (s *GTIDSet) reaches(domain uint32, number uint64) bool {
	return slices.ContainsFunc(s.origins, func(o origin) bool {
		return o.name.MariaDB && o.name.Domain == domain && o.runs[0].last >= number
	})
}

func (s *GTIDSet) find(g *GTID) (int, bool) {
	return sort.Find(len(s.origins), func(i int) int { return compareOrigins(g, &s.origins[i].name) })
}

func (s *GTIDSet) runsOf(g *GTID) []run {
	if i, found := s.find(g); found {
		return s.origins[i].runs
	}
	return nil
}

// add adds a run, which is not empty and begins above zero, to the origin of g.
func (s *GTIDSet) add(g *GTID, r run) {
	if g.MariaDB {
		r.first = 1
	}
	i, found := s.find(g)
	if !found {
		n := len(s.origins)
		s.origins = slices.Grow(s.origins, 1)
		spare := s.origins[:n+1][n].runs[:0] // left by Reset
		s.origins = slices.Insert(s.origins, i, origin{*g, spare})
		s.origins[i].name.Number = 0
	}
	s.origins[i].runs = with(s.origins[i].runs, r)
}

// reaching returns the index of the first run that ends at or after number.
func reaching(runs []run, number uint64) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].last >= number })
}

func covers(runs []run, r run) bool {
	i := reaching(runs, r.last)
	return i < len(runs) && runs[i].first <= r.first
}

func with(runs []run, r run) []run {
	if n := len(runs) - 1; n >= 0 && runs[n].first <= r.first && r.first-1 <= runs[n].last {
		runs[n].last = max(runs[n].last, r.last)
		return runs
	}
	from := reaching(runs, r.first-1)
	to := from
	for ; to < len(runs) && runs[to].first-1 <= r.last; to++ {
		r = run{min(r.first, runs[to].first), max(r.last, runs[to].last)}
	}
	return slices.Replace(runs, from, to, r)
}

func without(runs, taken []run) (left []run) {
next:
	for _, r := range runs {
		for _, t := range taken[reaching(taken, r.first):] {
			if t.first > r.last {
				break
			}
			if t.first > r.first {
				left = append(left, run{r.first, t.first - 1})
			}
			if t.last >= r.last {
				continue next
			}
			r.first = t.last + 1
		}
		left = append(left, r)
	}
	return left
}
