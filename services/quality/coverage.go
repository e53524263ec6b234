package quality

import (
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// period is a stretch of time under one selection. It lasts until the next.
type period struct {
	*tidemarkv1.SelectionPeriod
	filter change.Filter
	// shards has, by logical name, those of the source's physical tables that the
	// filter selects, whenever they existed. It is nil without rules for shards.
	shards map[change.Name][]change.Name
}

func (s *source) addPeriod(stored *tidemarkv1.SelectionPeriod) (err error) {
	p, selection := period{SelectionPeriod: stored}, stored.GetSelection()
	if p.filter, err = change.ParseFilter(selection.GetInclude(), selection.GetExclude(), selection.GetFoldCase()); err != nil {
		return err
	}
	if p.filter.Shards, err = change.ParseShards(selection.GetShards(), selection.GetFoldCase()); err != nil {
		return err
	}
	if len(p.filter.Shards.Rules()) > 0 {
		p.shards = map[change.Name][]change.Name{}
	}
	for physical := range s.shapes {
		p.consider(physical)
	}
	s.periods = append(s.periods, p)
	return nil
}

func (p period) consider(physical change.Name) {
	if p.shards != nil && p.filter.Match(physical) {
		logical := p.filter.Shards.Logical(physical)
		p.shards[logical] = append(p.shards[logical], physical)
	}
}

// shardsOf returns the known physical tables that fed a logical one in a period.
func (s *source) shardsOf(logical change.Name, p period) []change.Name {
	if _, known := s.shapes[logical]; known && p.shards == nil && p.filter.Match(logical) {
		return []change.Name{logical}
	}
	return p.shards[logical]
}

// captures reports whether the source selects a physical table now.
func (s *source) captures(shard change.Name) bool {
	return len(s.periods) > 0 && s.periods[len(s.periods)-1].filter.Match(shard)
}

// capturedShards returns, by logical name, the physical tables that the source may
// have and selects now. They include those that are gone, or whose shape it does not know.
func (s *source) capturedShards() map[change.Name][]change.Name {
	captured := map[change.Name][]change.Name{}
	if len(s.periods) == 0 {
		return captured
	}
	p := s.periods[len(s.periods)-1]
	for shard := range s.shapes {
		if logical := p.filter.Shards.Logical(shard); p.filter.Match(shard) {
			captured[logical] = append(captured[logical], shard)
		}
	}
	for name := range s.published.tables {
		if name.Table != "" && captured[name] == nil && p.filter.Match(name) && p.filter.Shards.Logical(name) == name {
			captured[name] = []change.Name{name}
		}
	}
	for _, shards := range captured {
		slices.SortFunc(shards, change.Name.Compare)
	}
	return captured
}

// coverage returns the last unbroken time in which the source selected a logical
// table, with all the shards that it had at the end.
func (s *source) coverage(name change.Name) (since, end change.Micros, ever bool) {
	selects := func(p period) bool { return len(s.shardsOf(name, p)) > 0 }
	keeps := func(earlier, last period) bool {
		had := map[change.Name]bool{}
		for _, shard := range s.shardsOf(name, earlier) {
			had[shard] = true
		}
		return !slices.ContainsFunc(s.shardsOf(name, last), func(shard change.Name) bool { return !had[shard] })
	}
	if !slices.ContainsFunc(s.periods, selects) { // the ledger has not said which tables are behind the name
		selects = func(p period) bool { return p.filter.MayFeed(name) }
		keeps = func(earlier, last period) bool {
			return earlier.shards == nil && last.shards == nil && selects(earlier)
		}
	}
	var last period
	end = forever
	for _, p := range slices.Backward(s.periods) {
		switch {
		case !ever && selects(p):
			last, ever = p, true
		case !ever:
			// The transactions of the last instant before may be on either side.
			end = change.Micros(p.GetSince()) - 1
			continue
		case !keeps(p, last):
			return since, end, true
		}
		since = change.Micros(p.GetSince())
	}
	return since, end, ever
}

// shardNamedBy returns a table that the pattern names only by its physical name,
// and its logical name, or empty names.
func (s *source) shardNamedBy(pattern change.Pattern) (shard, logical change.Name) {
	if len(s.periods) == 0 {
		return shard, logical
	}
	p := s.periods[len(s.periods)-1]
	if name, literal := pattern.Literal(); literal {
		if logical := p.filter.Shards.Logical(name); logical != name && slices.Contains(p.shards[logical], name) {
			return name, logical
		}
		return shard, logical
	}
	for name, shards := range p.shards {
		if pattern.Match(name) {
			continue
		}
		for _, physical := range shards {
			if (shard.Table == "" || physical.Compare(shard) < 0) && pattern.Match(physical) {
				shard, logical = physical, name
			}
		}
	}
	return shard, logical
}
