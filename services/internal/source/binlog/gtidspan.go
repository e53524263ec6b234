package binlog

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
