package binlog

import "slices"

// Span adds a GTID together with all that lie between it and the others of its
// origin, so that the set stays small however many are left out.
func (s *GTIDSet) Span(g GTID) {
	if g.Anonymous() {
		return
	}
	r := run{g.Number, g.Number}
	if runs := s.runsOf(&g); len(runs) > 0 {
		r = run{min(r.first, runs[0].first), max(r.last, runs[len(runs)-1].last)}
	}
	s.add(&g, r)
}

// Intersect removes from s every GTID that other lacks.
func (s *GTIDSet) Intersect(other *GTIDSet) {
	for i := range s.origins {
		o := &s.origins[i]
		o.runs = without(o.runs, without(o.runs, other.runsOf(&o.name)))
	}
	s.origins = slices.DeleteFunc(s.origins, func(o origin) bool { return len(o.runs) == 0 })
}

// UpTo returns those of MariaDB's GTIDs in s that come, in their domain, no later
// than one of other's.
func (s *GTIDSet) UpTo(other *GTIDSet) *GTIDSet {
	earlier := NewGTIDSet()
	for _, o := range s.origins {
		for _, limit := range other.origins {
			if o.name.MariaDB && limit.name.MariaDB && o.name.Domain == limit.name.Domain {
				earlier.add(&o.name, run{1, min(o.runs[0].last, limit.runs[0].last)})
			}
		}
	}
	return earlier
}
