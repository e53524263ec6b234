package quality

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const maxScopes = 50_000

// scope is what an answer needs to know about a table name or pattern, whatever
// the instant.
type scope struct {
	pattern change.Pattern
	// tables are those of any source that it names, in order, and exists is set if there are some.
	tables []change.Name
	exists bool
	// shard is a physical table that it names without naming its logical one, if any.
	shard, logical change.Name
	feeds          []feed
	// window is the longest of its tables, and keeps are their shortest retentions.
	window time.Duration
	keeps  []time.Duration
}

// feed is a source that can feed a scope.
type feed struct {
	source *source
	// The source captured all the tables from since, and until before end.
	since, end change.Micros
	// topics have the tables' rows, and notices what is said about them.
	topics, notices []string
}

// scopeCache is cleared under the service's write lock, and filled under its read lock.
type scopeCache struct {
	mu       sync.Mutex
	byText   map[string]*scope
	captured map[*source]map[change.Name][]change.Name
}

func (c *scopeCache) clear() { c.byText, c.captured = nil, nil }

// captured is the source's capturedShards. It needs the service's lock.
func (q *quality) captured(s *source) map[change.Name][]change.Name {
	c := &q.scopes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.captured == nil {
		c.captured = map[*source]map[change.Name][]change.Name{}
	}
	if c.captured[s] == nil {
		c.captured[s] = s.capturedShards()
	}
	return c.captured[s]
}

// scope needs the service's lock.
func (q *quality) scope(text string) (*scope, error) {
	c := &q.scopes
	c.mu.Lock()
	defer c.mu.Unlock()
	if sc := c.byText[text]; sc != nil {
		return sc, nil
	}
	pattern, err := change.ParsePattern(text, false)
	if err != nil {
		return nil, err
	}
	if c.byText == nil || len(c.byText) >= maxScopes {
		c.byText = map[string]*scope{}
	}
	c.byText[text] = q.resolve(pattern, q.tablesOf(pattern))
	return c.byText[text], nil
}

func (q *quality) tablesOf(pattern change.Pattern) []change.Name {
	found := map[change.Name]bool{}
	for _, s := range q.sources {
		if name, literal := pattern.Literal(); literal {
			if s.published.tables[name] != nil {
				return []change.Name{name}
			}
			continue
		}
		for name := range s.published.tables {
			if name.Table != "" && pattern.Match(name) {
				found[name] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), change.Name.Compare)
}

func (q *quality) resolve(pattern change.Pattern, tables []change.Name) *scope {
	sc := &scope{pattern: pattern, tables: tables, exists: len(tables) > 0, keeps: q.expiry.shortest(tables)}
	for _, name := range tables {
		if rule := q.cfg.businessTime(name); rule != nil {
			sc.window = max(sc.window, rule.Window)
		}
	}
	for _, s := range q.sources {
		if f, ok := q.feed(s, pattern, tables); ok {
			sc.feeds = append(sc.feeds, f)
		}
		if _, literal := pattern.Literal(); sc.shard.Table == "" && (!literal || !sc.exists) {
			sc.shard, sc.logical = s.shardNamedBy(pattern)
		}
	}
	return sc
}

// feed errs towards counting a source in: one that is behind may have tables
// that nobody has heard of yet.
func (q *quality) feed(s *source, pattern change.Pattern, tables []change.Name) (feed, bool) {
	f := feed{source: s, end: forever}
	probe, literal := pattern.Literal()
	if !literal {
		if probe.Table = ""; strings.ContainsAny(probe.Database, "*?") {
			probe.Database = ""
		}
	}
	configured, listed := q.cfg.Sources[s.name]
	if len(s.periods) == 0 {
		if retired := s.published.retired(); retired != 0 && s.published.checkpoint.GetEpoch() != 0 {
			f.since = retired + 1 // what it captured has expired from its ledger
		}
		return f, !listed || configured.MayFeed(probe)
	}
	// What it will select when it next starts, or selects in entries not yet read, counts too.
	feeds := s.periods[len(s.periods)-1].filter.MayFeed(probe) || listed && configured.MayFeed(probe) || s.unheard()
	namespace := q.cfg.Kafka.Namespace
	topics, notices, live, ended := map[string]bool{}, map[string]bool{namespace.Notices(""): true}, false, forever
	for _, name := range tables {
		since, end, ever := s.coverage(name)
		if !ever || s.published.tables[name] == nil {
			continue
		}
		feeds, live, ended = true, live || end == forever, min(ended, end)
		f.since = max(f.since, since)
		for _, p := range s.periods {
			database := cmp.Or(p.GetSelection().GetTopicNames()[name.Database], name.Database)
			topics[namespace.Data(database)], notices[namespace.Notices(database)] = true, true
		}
	}
	// A pattern stands for the tables that are still captured, if any are.
	if !live {
		f.end = ended
	}
	f.topics, f.notices = slices.Sorted(maps.Keys(topics)), slices.Sorted(maps.Keys(notices))
	return f, feeds
}
